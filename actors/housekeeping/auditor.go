package housekeeping

import (
	"cmp"
	"context"
	"maps"
	"time"

	"ovnlb/actors/rights"
	"ovnlb/actors/supervisor"
	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/permissions"
	"ovnlb/ovn/lb/stored"
)

// confirmationDelay is how soon a second round follows one that has found an object to forbid.
const confirmationDelay = 3 * time.Second

// Auditor configures the actor that notices when a project loses or regains its right to a network. Neutron
// tells nobody of that, and OVN does not show it.
type Auditor struct {
	Interval time.Duration
	OVN      interface {
		OVN
		SetRights(map[string]observed.Rights)
	}
	Rights rights.Checker
}

type auditor struct {
	config   Auditor
	self     *supervisor.Ref
	schedule schedule
	// published is what the balancers know, by load balancer. It leaves out those with nothing to forbid or allow again.
	published map[string]observed.Rights
	// found has the ids of the objects that the last round found forbidden.
	found map[string]bool
}

// Produce is a supervisor.Producer.
func (c Auditor) Produce(self *supervisor.Ref) supervisor.Actor {
	return &auditor{config: c, self: self, schedule: schedule{self: self, ovn: c.OVN, next: time.Now().Add(c.Interval)}}
}

func (a *auditor) Receive(message any) {
	switch message.(type) {
	case supervisor.Started, supervisor.Tick, messages.RoleChanged:
		if !a.config.OVN.Status().HoldsNorthLock() { // What this daemon knows would grow old, and undo the next holder's work.
			a.published, a.found = nil, nil
			a.config.OVN.SetRights(nil)
		}
		a.schedule.runIfDue(a.config.Interval, "checking projects' rights", a.audit)
	}
}

func (a *auditor) audit(ctx context.Context) (problem error) {
	var ids []string
	a.config.OVN.Read(func(view ovn.View) { ids = view.LoadBalancerIDs() })
	checker, published, found := a.config.Rights.ForOneRound(), map[string]observed.Rights{}, map[string]bool{}
	for _, id := range ids {
		known, before, now, err := a.review(ctx, checker, id)
		problem = cmp.Or(problem, err)
		maps.Copy(found, now)
		confirmed := a.confirmed(before, now)
		if !confirmed {
			a.schedule.runWithin(confirmationDelay)
		}
		if old, has := a.published[id]; has && (err != nil || !confirmed) {
			published[id] = old
		} else if err == nil && confirmed && len(before)+len(now) > 0 {
			published[id] = known
		}
	}
	a.published, a.found = published, found
	a.config.OVN.SetRights(published)
	return problem
}

// review returns a load balancer's rights, with the objects that its rows forbid and those that they should.
func (a *auditor) review(ctx context.Context, checker rights.Checker, id string) (known observed.Rights, before, now map[string]bool, err error) {
	var decoded stored.Stored
	a.config.OVN.Read(func(view ovn.View) { decoded = view.Stored(id) })
	if decoded.Origin != stored.Stamped { // Adopting or repairing the rows includes this check.
		return known, nil, nil, nil
	}
	if known, _, err = checker.Review(ctx, intent.Intent{}, decoded.Intent); err == nil {
		a.config.OVN.Read(func(view ovn.View) { now = permissions.Forbid(decoded.Intent, known, view).Forbidden })
	}
	return known, decoded.Intent.Forbidden, now, err
}

// confirmed keeps one wrong answer of Neutron's from cutting off a member that serves.
func (a *auditor) confirmed(before, now map[string]bool) bool {
	for id := range now {
		if !before[id] && !a.found[id] {
			return false
		}
	}
	return true
}
