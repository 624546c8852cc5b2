package balancer

import (
	"errors"
	"fmt"
	"net/netip"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/stored"
	"ovnlb/ovn/ovsdb"
)

// maxReplans bounds the attempts made at once while others keep changing the rows.
const maxReplans = 8

var (
	errVIPSwitchMissing = fmt.Errorf("%w: the VIP's network has no switch in OVN", messages.ErrRefused)
	errAwaitingSwitch   = errors.New("the VIP's network has no switch in OVN: run neutron-ovn-db-sync-util in repair mode")
	errUnreadable       = fmt.Errorf("%w: a newer ovnlb has written the rows, in a form that this one cannot read", messages.ErrRefused)
)

// draft is one attempt to take a load balancer's rows to an intent. Requests, comparisons and
// changed facts all go through it.
type draft struct {
	state   stored.State
	stored  stored.Stored
	intent  intent.Intent
	sources map[string]netip.Addr
	goal    lb.Goal
	// rendered means that the goal is what the intent and the facts call for.
	rendered bool
	// facts is the revision of the cache's facts from before anything was derived from them.
	facts uint64
	// echoes means that the cache's next notice is of this draft's commit, and need not be rendered again.
	echoes bool
}

// newDraft starts from the rows as they are.
func (t *task) newDraft() (*draft, error) {
	if status := t.env.OVN.Status().Northbound; !status.Connected {
		return nil, fmt.Errorf("waiting for the Northbound database: %w: %s", ovsdb.ErrDisconnected, status.Problem)
	}
	d := &draft{}
	t.env.OVN.Read(func(view ovn.View) { d.state, d.stored, d.facts = view.State(t.id), view.Stored(t.id), view.Revision() })
	d.intent = d.stored.Intent
	return d, nil
}

func (t *task) stored() (stored stored.Stored) {
	t.env.OVN.Read(func(view ovn.View) { stored = view.Stored(t.id) })
	return stored
}

// replanning repeats an attempt whose guard failed.
func (t *task) replanning(attempt func() error) (err error) {
	for range maxReplans {
		if err = attempt(); !errors.Is(err, ovsdb.ErrStale) {
			break
		}
		t.env.Metrics.Conflicts.Inc()
	}
	return err
}

func (t *task) render(d *draft, judge bool) {
	t.env.OVN.Read(func(view ovn.View) {
		world := observed.World{Facts: view, Judge: judge, Sources: d.sources}
		d.goal, d.rendered = lb.Render(d.state, d.stored, d.intent, world), true
	})
}
