package chaos

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"ovnlb/ovn/ovsdb"
	"ovnlb/test/chaos/model"
	"ovnlb/test/cloud"
)

// These faults are not outages: something goes back in time, is half alive, or says what is not so.

func answerWrongly(d dice, call cloud.Call, serve func(), fault func(string)) error {
	path, _, _ := strings.Cut(call.URL, "?")
	isList := strings.HasSuffix(path, "/ports") || strings.HasSuffix(path, "/loadbalancers")
	switch {
	case isList && d.percent(70):
		fault("wrong empty list")
		serve()
		return cloud.ErrEmptyList
	case call.Service == cloud.NeutronAPI:
		fault("wrong 404")
		return cloud.ErrNeutronDoesNotFind
	}
	fault("wrong 404")
	return cloud.ErrNotFound
}

// returnWithOldJournal brings a host back from a snapshot that the last such call has taken.
func (c *controller) returnWithOldJournal(d dice) {
	if !c.stop(syscall.SIGKILL) {
		return
	}
	defer c.start()
	journal, _ := os.ReadFile(c.journalFile()) // a daemon that has only just started has none
	if c.oldJournal == nil {
		c.history.fault("host: away for long, with its journal", c.name)
		c.pause(d.upTo(2 * grace))
	} else {
		c.history.fault("host: back with an old journal", c.name)
		require.NoError(c.t, os.WriteFile(c.journalFile(), c.oldJournal, 0o600))
	}
	for _, other := range c.controllers { // whose requests are as stale to them as their own would be
		other.oldJournal = journal
	}
}

// harassAgents leaves a daemon running without its driver agent, whether or not it holds the locks.
func (r *round) harassAgents(d dice) {
	for r.pause(d.upTo(4 * time.Second)) {
		c := pick(d, r.controllers...)
		r.history.fault("host: driver agent stopped", c.name)
		start := c.host.StopDriverAgent()
		r.pause(d.upTo(2 * time.Second))
		start()
	}
}

// restoreNorthbound puts the Load_Balancer rows back as they were some seconds ago. Neutron's rows
// stay, as they would be after its own tool has mended them.
func (r *round) restoreNorthbound(d dice) {
	for r.pause(d.upTo(4 * time.Second)) {
		backup := map[string]cloud.Balancer{}
		for _, row := range r.cloud.Balancers() {
			backup[row.UUID] = row
		}
		if !r.pause(d.upTo(3 * time.Second)) {
			return
		}
		var operations []ovsdb.Operation
		for _, row := range r.cloud.Balancers() {
			r.ledger.doubt(row.Name)
			if old, had := backup[row.UUID]; had {
				operations = append(operations, ovsdb.Update("Load_Balancer", ovsdb.Is(row.UUID), ovsdb.Row{
					"external_ids": ovsdb.Map(old.ExternalIDs), "vips": ovsdb.Map(old.VIPs),
					"options": ovsdb.Map(old.Options), "ip_port_mappings": ovsdb.Map(old.Mappings),
				}))
			} else {
				operations = append(operations, ovsdb.Delete("Load_Balancer", ovsdb.Is(row.UUID)))
			}
		}
		r.history.fault("northbound: rows restored from a backup")
		r.cloud.NB.Commit(operations...)
	}
}

// submitAndMaybeRestore sometimes takes a finished request out of Octavia's database again.
func (u user) submitAndMaybeRestore(id string, next request) {
	if !u.takeover || len(next.removes) > 0 || !u.percent(4) {
		u.submit(id, next)
		return
	}
	before, restore := u.cloud.Octavia.LoadBalancer(id), u.cloud.Octavia.Backup(id)
	u.submit(id, next)
	if after := u.await(id); after != nil {
		u.ledger.doubt(id)
		for node := range after.Nodes {
			if _, older := before.Find(node.ID); !older {
				u.ledger.remove([]string{node.ID}, false)
			}
		}
		u.history.fault("octavia: restored from a backup", id)
		restore()
	}
}

// answerAlert is the operator, who runs a sync when removals are held. That may happen only in a round with restores.
func (r *round) answerAlert() []model.Finding {
	if !slices.ContainsFunc(r.controllers, (*controller).holdsRemovals) {
		return nil
	}
	if r.takeover {
		_, err := r.controllers[0].host.Sync(cloud.Fields{"remove_orphans": true})
		r.history.note("removals were held, and a sync gave: %v", err)
	}
	return []model.Finding{{Kind: unsettled, Subject: "Northbound", Text: "removals are held"}}
}

func (c *controller) holdsRemovals() bool {
	metrics, _ := c.host.Send("GET", "/metrics", nil)
	return bytes.Contains(metrics, []byte("ovnlb_removals_held 1"))
}

// loseOctavia empties Octavia's database under the load balancers that the storm has left, and later puts it back.
func (r *round) loseOctavia() (findings []model.Finding) {
	count := func() [2]int {
		rows := slices.DeleteFunc(r.cloud.Balancers(), func(row cloud.Balancer) bool { return strings.HasPrefix(row.Name, "ovnlb-") })
		return [2]int{len(rows), len(r.cloud.Neutron.Ports(func(cloud.Port) bool { return true }))}
	}
	before := count()
	if before[0] == 0 {
		return nil
	}
	refill := r.cloud.Octavia.Empty()
	if r.removed == confirmation {
		r.markAllUnconfirmed()
	}
	r.history.fault("octavia: emptied")
	findings = settle(func() []model.Finding {
		if count() != before || slices.ContainsFunc(r.controllers, (*controller).holdsRemovals) {
			return nil
		}
		return []model.Finding{{Kind: unsettled, Subject: "Octavia", Text: "its loss goes unnoticed"}}
	})
	time.Sleep(grace) // Nothing announces that no removal is coming, and this is several sweeps.
	if after := count(); after != before {
		findings = append(findings, model.Finding{Kind: lost, Subject: "Northbound", Text: fmt.Sprint("rows and ports went from ", before, " to ", after)})
	}
	refill()
	return findings
}
