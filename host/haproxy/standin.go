package haproxy

import (
	"reflect"
	"slices"

	"ovnlb/messages"
)

// This decides what is served in place of a policy that HAProxy refuses. A policy is never simply left
// out, because its requests would then reach the default pool.

// earlierForm returns the form of a policy that was last served, or nil if that is not known. One that
// is known to be new gets a form with no rules, which matches nothing.
func earlierForm(policy messages.Policy, listener string, remembered []messages.Policy, previous Plan) *messages.Policy {
	var own *messages.Policy
	if served := find(previous.Proxy.Listeners, listener, listenerID); served != nil {
		own = served.Policy(policy.ID)
		// The first release left a refused policy out of its plan, whether or not that had been in force.
		if own == nil && !previous.Rejects(messages.Object{Kind: messages.KindPolicy, ID: policy.ID}) {
			policy.Rules, own = nil, &policy
		}
	}
	if slices.Contains(previous.Closed, policy.ID) {
		own = nil
	}
	// The daemon's form comes first, because this proxy may have missed a change that another has served.
	if shared := find(remembered, policy.ID, policyID); shared != nil && (shared.InForce() || own == nil || !own.InForce()) {
		return shared
	}
	return own
}

// fallBackInListener deals with a refused policy or rule. It reports whether the listener has that object.
func (s *planner) fallBackInListener(listener *messages.Listener, object messages.Object) bool {
	i := slices.IndexFunc(listener.Policies, func(p messages.Policy) bool { return holds(p, object) })
	if i < 0 {
		return false
	}
	policy := &listener.Policies[i]
	if !slices.Contains(s.Closed, policy.ID) {
		old := earlierForm(*policy, listener.ID, s.remembered, s.previous)
		if old != nil && revertPolicy(policy, *old, object) {
			return true
		}
		s.Closed = append(s.Closed, policy.ID)
	}
	if closed := closePolicy(*policy, object); !reflect.DeepEqual(closed, *policy) {
		*policy = closed
		return true
	}
	id := listener.ID
	s.Proxy.Listeners = slices.DeleteFunc(s.Proxy.Listeners, func(l messages.Listener) bool { return l.ID == id })
	s.reject(messages.Rejection{
		Object: messages.Object{Kind: messages.KindListener, ID: id},
		Reason: "it is closed, because it cannot enforce one of its policies",
	})
	return true
}

func holds(policy messages.Policy, object messages.Object) bool {
	return object.Kind == messages.KindPolicy && object.ID == policy.ID ||
		object.Kind == messages.KindRule && find(policy.Rules, object.ID, ruleID) != nil
}

// revertPolicy gives the refused rule its earlier form, or else the whole policy. It never leaves a rule
// out, because the policy would then apply to more requests. It reports whether anything has changed.
func revertPolicy(policy *messages.Policy, old messages.Policy, refused messages.Object) bool {
	rule, before := find(policy.Rules, refused.ID, ruleID), find(old.Rules, refused.ID, ruleID)
	if rule != nil && before != nil && *before != *rule && !before.Disabled {
		*rule = *before
		return true
	}
	if reflect.DeepEqual(old, *policy) {
		return false
	}
	*policy = old
	policy.Rules = slices.Clone(old.Rules)
	return true
}

// closePolicy returns a policy that rejects every request which this one might match.
func closePolicy(policy messages.Policy, refused messages.Object) messages.Policy {
	closed := messages.Policy{ID: policy.ID, Action: messages.Reject, Rules: slices.Clone(policy.Rules)}
	if rule := find(closed.Rules, refused.ID, ruleID); rule != nil {
		*rule = messages.Rule{ID: rule.ID, Type: anyRequest}
	}
	return closed
}

// describeStandIns rejects the sound parts of a policy that are held back with a faulty one, and says
// what is served in the policy's place.
func (s *planner) describeStandIns(wanted messages.Proxy) {
	for _, listener := range wanted.Listeners {
		serving := find(s.Proxy.Listeners, listener.ID, listenerID)
		if serving == nil {
			continue
		}
		for i, policy := range listener.Policies {
			if slices.Contains(s.Closed, policy.ID) {
				s.reject(messages.Rejection{
					Object: messages.Object{Kind: messages.KindPolicy, ID: policy.ID},
					Reason: "it has no earlier form to serve, so every request that it might match gets 403",
				})
				continue
			}
			served := serving.Policies[i]
			s.rejectHeldBack(policy, served)
			if first := slices.IndexFunc(s.Rejected, func(r messages.Rejection) bool { return holds(policy, r.Object) }); first >= 0 {
				s.Rejected[first].StandIn = &served
			}
		}
	}
}

func (s *planner) rejectHeldBack(wanted, served messages.Policy) {
	held := func(kind messages.Kind, id string) {
		reason := "its policy stays as it was, because a part of that was rejected"
		s.reject(messages.Rejection{Object: messages.Object{Kind: kind, ID: id}, Reason: reason})
	}
	for _, rule := range wanted.Rules {
		if !slices.Contains(served.Rules, rule) {
			held(messages.KindRule, rule.ID)
		}
	}
	if wanted.Rules = served.Rules; !reflect.DeepEqual(wanted, served) {
		held(messages.KindPolicy, wanted.ID)
	}
}
