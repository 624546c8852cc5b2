package proxies

import (
	"reflect"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/observed"
)

// rememberStandIns returns the forms that the proxies serve in place of the policies which HAProxy refuses.
// The rows keep them, because a proxy that is new, or whose host has rebooted, knows no earlier form.
func rememberStandIns(intent intent.Intent, deployment observed.Deployment) (standIns []messages.Policy) {
	for _, listener := range intent.Listeners {
		var states []*messages.ProxyState
		for _, placed := range deployment.Proxies {
			if state := placed.State; state != nil && state.Up && state.Revision.Digest == intent.ProxyDigest &&
				slices.Contains(state.Listeners, listener.ID) {
				states = append(states, state)
			}
		}
		for _, policy := range listener.Policies {
			var known *messages.Policy
			if i := slices.IndexFunc(intent.StandIns, func(p messages.Policy) bool { return p.ID == policy.ID }); i >= 0 {
				known = &intent.StandIns[i]
			}
			if standIn := chooseStandIn(policy, known, states); standIn != nil {
				standIns = append(standIns, *standIn)
			}
		}
	}
	return standIns
}

// chooseStandIn forgets the known form only when some proxy serves the policy as it was asked for.
// If proxies disagree, a form that is in force beats one that is not, and then the known form stays.
func chooseStandIn(policy messages.Policy, known *messages.Policy, states []*messages.ProxyState) *messages.Policy {
	var chosen *messages.Policy
	accepted := false
	for _, state := range states {
		rejected := false
		for _, rejection := range state.Rejected {
			id, form := rejection.Object.ID, rejection.StandIn
			if id != policy.ID && !slices.ContainsFunc(policy.Rules, func(r messages.Rule) bool { return r.ID == id }) {
				continue
			}
			if rejected = true; form == nil || form.ID != policy.ID {
				continue
			}
			if chosen == nil || form.InForce() && (!chosen.InForce() || reflect.DeepEqual(form, known)) {
				chosen = form
			}
		}
		accepted = accepted || !rejected
	}
	if chosen == nil && !accepted {
		return known
	}
	return chosen
}
