package chaos

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"ovnlb/messages"
	"ovnlb/test/chaos/model"
	"ovnlb/test/cloud"
)

// patience is how long a user waits for one request before turning to a new load balancer.
// The old one is still audited at the end.
const patience = 8 * time.Second

var errRolledBack = errors.New("rolled back")

// user works on one load balancer after another, each request through any controller.
type user struct {
	*round
	author
}

func (r *round) use(d dice) {
	u := user{r, author{d, r.topology}}
	for r.pause(0) {
		u.workOn(u.loadBalancer())
	}
}

func (u user) workOn(wanted *cloud.LoadBalancer) {
	id := wanted.ID
	u.submit(id, request{description: "create", send: func(api cloud.API) error { return api.CreateLoadBalancer(wanted) }})
	for range u.IntN(25) {
		lb := u.await(id)
		if lb == nil {
			return
		}
		if next := u.next(lb); len(next.removes) == 0 || u.outwaitStrays(id) {
			u.submitAndMaybeRestore(id, next)
		}
	}
	if u.await(id) != nil && u.percent(70) && u.outwaitStrays(id) {
		u.submit(id, remove(messages.Object{Kind: messages.KindLoadBalancer, ID: id}))
		u.await(id)
	}
}

// outwaitStrays returns once no daemon still works on a request that failed. A daemon cannot know
// that Octavia rolled one back, and its status, or that of one which it released early,
// would revive what was deleted meanwhile. The search in actors/protocol shows that no daemon can
// prevent this.
func (u user) outwaitStrays(id string) bool {
	busy := func(c *controller) bool {
		var actor struct {
			Queue []any `json:"queue"`
		}
		return c.host.Get("/v1/actors/"+id, &actor) == nil && len(actor.Queue) > 0
	}
	for u.ledger.doubts(id) && slices.ContainsFunc(u.controllers, busy) && u.pause(longestDelay/4) {
		continue
	}
	return u.await(id) != nil
}

func (u user) submit(id string, r request) {
	c := pick(u.dice, u.controllers...)
	if !c.host.Ready() && u.percent(90) { // as a proxy in front of the APIs would know
		u.pause(20 * time.Millisecond)
		return
	}
	api := c.host.API
	api.BeforeCommit = func() error { return u.disturbCommit(u.dice, id) }
	u.crashes.allow(id)
	u.history.note("%s request %s: %s", c.name, id, r.description)
	err := r.send(api)
	u.history.note("%s answer %s: %v", c.name, id, err)

	refusal, _ := errors.AsType[*cloud.Refusal](err)
	unreached, _ := errors.AsType[*net.OpError](err)
	switch {
	case err == nil:
		u.history.accept()
		u.ledger.enter(u.cloud.Octavia.LoadBalancer(id))
		u.ledger.remove(r.removes, true)
	case unreached != nil && unreached.Op == "dial":
	case refusal != nil && refusal.Kind == "not_found": // a service's wrong answer, passed on
	case refusal != nil && refusal.Kind != "unavailable" && !u.ledger.doubts(id):
		u.history.report(model.Finding{Kind: refused, Subject: id, Text: r.description + ": " + err.Error()})
	case refusal == nil:
		u.ledger.remove(r.removes, false)
		u.ledger.doubt(id)
	}
}

// await returns the load balancer once Octavia would take another request for it, or else nil.
// At that moment the last request must really be done, whatever a later sweep could mend.
func (u user) await(id string) *cloud.LoadBalancer {
	ctx, cancel := context.WithTimeout(u.storm, patience)
	defer cancel()
	doubtful := u.ledger.doubts(id)
	released := func(lb *cloud.LoadBalancer) bool {
		// The status of a rolled-back request can release a deletion early. Octavia would then let the
		// user update what they have deleted, which takes the deletion back.
		return !lb.Provisioning.Pending() && (!doubtful || !deleting(lb))
	}
	if u.cloud.Octavia.LoadBalancer(id) == nil || u.cloud.Octavia.Await(ctx, id, released) != nil {
		return nil
	}
	lb := u.cloud.Octavia.LoadBalancer(id)
	var findings []model.Finding
	if lb.Provisioning != messages.Deleted {
		findings = model.Unreleased(lb)
	}
	findings = slices.Concat(findings, model.Stored(lb, u.cloud.Balancers(cloud.Named(id))))
	if len(findings) > 0 && !u.ledger.doubts(id) {
		u.history.report(model.Finding{Kind: earlyRelease, Subject: id, Text: string(findings[0].Kind) + ": " + findings[0].Text})
	}
	if lb.Provisioning != messages.Active || !u.pause(0) {
		return nil
	}
	return lb
}

func deleting(lb *cloud.LoadBalancer) bool {
	for node := range lb.Nodes {
		if node.Provisioning == messages.PendingDelete {
			return true
		}
	}
	return false
}
