package chaos

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/test/chaos/model"
	"ovnlb/test/cloud"
	"ovnlb/test/ovsdbtest"
)

const (
	users = 16
	// grace is pending_grace. It must be more than twice the longest delay of a status.
	grace = 4 * time.Second
	// settleTime is settle_time. A daemon that is slower than this to report may be taken for dead.
	settleTime = socketHang + longestDelay
	// A storm lasts at least this long, so that the slow faults have their turn.
	shortestStorm = 6 * time.Second
	// The daemons have this long to put everything right once the faults have stopped.
	longestSettling = 45 * time.Second
)

// plan is the setting of one round.
type plan struct {
	seed uint64
	// With takeover, pending_grace is short and hosts lose their journals. Without, nobody takes over
	// until the end, so each daemon has to finish whatever it accepted.
	takeover   bool
	oldNeutron bool
	removed    safeguard
}

func planFor(seed uint64) plan {
	return plan{seed: seed, takeover: seed%2 == 0, oldNeutron: seed/2%2 == 1}
}

func (p plan) String() string {
	words := []string{fmt.Sprint("seed ", p.seed)}
	for word, applies := range map[string]bool{"takeover": p.takeover, "old Neutron": p.oldNeutron} {
		if applies {
			words = append(words, word)
		}
	}
	slices.Sort(words[1:])
	return strings.Join(words, ", ")
}

// round is one cloud, from empty through a storm to the verdict.
type round struct {
	plan
	t           *testing.T
	cloud       *cloud.Cloud
	topology    *topology
	controllers []*controller
	witness     *cloud.Witness
	history     *history
	ledger      *ledger
	crashes     *crashBudget
	// storm ends when requests and faults do.
	storm context.Context
	// statuses is held for reading by each exchange on a status socket.
	statuses sync.RWMutex
}

func play(t *testing.T, p plan) tally {
	c := cloud.New(t, cloud.Options{Raft: true, OldNeutron: p.oldNeutron, OldOctavia: p.oldNeutron, PageSize: 20})
	r := &round{
		plan: p, t: t, cloud: c, topology: newTopology(c.Neutron), witness: c.Witness(),
		history: newHistory(), ledger: newLedger(), crashes: newCrashBudget(),
	}
	t.Cleanup(r.saveHistory)
	storm, calm := context.WithCancel(t.Context())
	defer calm()
	r.storm = storm
	settings := r.settings()
	for i := range 3 {
		r.controllers = append(r.controllers, r.newController(fmt.Sprint("host", i), settings))
	}
	r.awaitDaemons()

	running := r.rage()
	for began := time.Now(); r.pause(50 * time.Millisecond); {
		if so := r.history.tally(); len(so.findings) > 0 || so.total >= *perRound && time.Since(began) > shortestStorm {
			calm()
		}
	}
	running.Wait()
	r.history.note("the storm is over")
	r.judge()
	return r.history.tally()
}

func (r *round) saveHistory() {
	if r.t.Failed() || *keep {
		file, err := r.history.save(r.seed)
		require.NoError(r.t, err)
		r.t.Logf("history: %s\nreplay: go test ./test/chaos -seed=%d -round=%d -faults=1", file, r.seed, *perRound)
	}
}

func (r *round) settings() cloud.Settings {
	settings := cloud.Settings{
		"DEFAULT.debug":                "true",
		"ovn.ovsdb_probe_interval":     "1000",
		"ovn.ovsdb_retry_max_interval": "1",
		"neutron.timeout":              fmt.Sprint(neutronTimeout.Seconds()),
		"ovnlb.sweep_interval":         "0.3",
		"ovnlb.settle_time":            fmt.Sprint(settleTime.Seconds()),
		"ovnlb.pending_grace":          "86400",
	}
	if r.takeover {
		settings["ovnlb.pending_grace"] = fmt.Sprint(grace.Seconds())
	}
	return settings
}

// rage starts every source of requests, changes and faults.
func (r *round) rage() *sync.WaitGroup {
	sources := map[string]func(dice){"world": r.stir, "daemons": r.harassDaemons, "leaders": r.harassLeaders, "network": r.harassNetwork}
	sources["agents"] = r.harassAgents
	if r.takeover {
		sources["rows"], sources["backups"] = r.damageRows, r.restoreNorthbound
	}
	for i := range users {
		sources[fmt.Sprint("user", i)] = r.use
	}
	r.cloud.Intercept(r.disturbServices(newDice(r.seed, "services")))
	var running sync.WaitGroup
	for name, source := range sources {
		running.Go(func() { source(newDice(r.seed, name)) })
	}
	return &running
}

// pause waits, and reports whether the storm still lasts.
func (r *round) pause(duration time.Duration) bool {
	select {
	case <-r.storm.Done():
	case <-time.After(duration):
	}
	return r.storm.Err() == nil
}

func (r *round) awaitDaemons() {
	for _, c := range r.controllers {
		c.host.AwaitReady()
	}
}

// judge stops at the first stage that finds something.
func (r *round) judge() {
	audit := func() []model.Finding {
		return append(r.ledger.audit(r.cloud.Octavia), model.Audit(r.cloud)...)
	}
	stages := []func() []model.Finding{
		r.duplicates,
		func() []model.Finding { return settle(r.pending) },
		func() []model.Finding { return settle(r.repeatDeletions) },
		func() []model.Finding {
			r.shortenGrace()
			return settle(func() []model.Finding { return append(r.answerAlert(), audit()...) })
		},
		r.reconcileAgain,
		audit,
		r.duplicates,
		r.loseOctavia,
	}
	for _, stage := range stages {
		if len(r.history.tally().findings) == 0 {
			r.history.report(stage()...)
			r.history.note("a stage of the verdict has ended")
		}
	}
}

// settle returns what a check still finds when time is up.
func settle(check func() []model.Finding) []model.Finding {
	for deadline := time.Now().Add(longestSettling); ; time.Sleep(200 * time.Millisecond) {
		if findings := check(); len(findings) == 0 || time.Now().After(deadline) {
			return findings
		}
	}
}

func (r *round) duplicates() (findings []model.Finding) {
	for _, id := range r.witness.Duplicates() {
		findings = append(findings, model.Finding{Kind: model.Duplicate, Subject: id, Text: "once had two rows for one protocol"})
	}
	return findings
}

// pending finds what the daemons have not finished by themselves. The status of a request that was
// rolled back can release the next one early, and only the sweeper sorts out overlapping updates;
// the audit sees to those.
func (r *round) pending() (findings []model.Finding) {
	for _, lb := range r.cloud.Octavia.LoadBalancers() {
		if !lb.Settled() && (r.takeover || !r.ledger.doubts(lb.ID)) {
			findings = append(findings, model.Unreleased(lb)...)
		}
	}
	return findings
}

// repeatDeletions asks again where the deletion of a load balancer failed. It may have been carried
// out in part, which leaves ERROR; what matters is that the user can finish it.
func (r *round) repeatDeletions() (findings []model.Finding) {
	for _, lb := range r.cloud.Octavia.LoadBalancers() {
		if lb.Provisioning != messages.Deleted && r.ledger.failedToRemove(lb.ID) {
			text := fmt.Sprint("is ", lb.Provisioning, ", and deleting it again gave ", r.controllers[0].host.Delete(lb.ID))
			findings = append(findings, model.Finding{Kind: model.Pending, Subject: lb.ID, Text: text})
		}
	}
	return findings
}

// shortenGrace lets the sweeper collect the ports of requests that never reached a journal.
func (r *round) shortenGrace() {
	if r.takeover {
		return
	}
	settings := r.settings()
	settings["ovnlb.pending_grace"] = "1"
	for _, c := range r.controllers {
		c.reconfigure(settings)
	}
}

// reconcileAgain syncs every load balancer with Octavia.
func (r *round) reconcileAgain() (findings []model.Finding) {
	r.awaitDaemons()
	writes := r.witness.Writes()
	var results map[string]cloud.Synced
	require.Eventually(r.t, func() bool { // an election can still interrupt it
		var err error
		results, err = r.controllers[0].host.Sync(cloud.Fields{})
		r.history.note("sync of %d: %v", len(results), err)
		return err == nil
	}, ovsdbtest.Patience, 100*time.Millisecond)
	for _, lb := range r.cloud.Octavia.LoadBalancers() {
		if result := results[lb.ID]; lb.Provisioning != messages.Deleted && result.Outcome != "unchanged" {
			findings = append(findings, model.Finding{Kind: unsettled, Subject: lb.ID, Text: fmt.Sprint(result)})
		}
	}
	if more := r.witness.Writes() - writes; more > 0 {
		findings = append(findings, model.Finding{Kind: unsettled, Subject: "Northbound", Text: fmt.Sprint(more, " transactions")})
	}
	return findings
}
