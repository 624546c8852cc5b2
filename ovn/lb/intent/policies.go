package intent

import (
	"cmp"
	"slices"

	"ovnlb/messages"
)

// applyPolicy creates, updates or deletes a policy. The caller owns the slice of listeners.
func (intent *Intent) applyPolicy(o messages.PolicyOperation) {
	listener := intent.Listener(o.ListenerID)
	at := slices.IndexFunc(listener.Policies, func(p messages.Policy) bool { return p.ID == o.Target.ID })
	policy, position := o.Policy, o.Position
	if o.Verb == messages.Update {
		policy, position = listener.Policies[at], at+1
		set(o.Header, messages.FieldAdminState, &policy.Disabled, o.Policy.Disabled)
		set(o.Header, messages.FieldAction, &policy.Action, o.Policy.Action)
		set(o.Header, messages.FieldAction, &policy.PoolID, o.Policy.PoolID)
		set(o.Header, messages.FieldAction, &policy.URL, o.Policy.URL)
		set(o.Header, messages.FieldAction, &policy.Code, o.Policy.Code)
		set(o.Header, messages.FieldRedirectCode, &policy.Code, o.Policy.Code)
		set(o.Header, messages.FieldPosition, &position, cmp.Or(o.Position, position))
	}
	policies := slices.Clone(listener.Policies)
	if at >= 0 {
		policies = slices.Delete(policies, at, at+1)
	}
	if position < 1 || position > len(policies) {
		position = len(policies) + 1
	}
	if o.Verb != messages.Delete {
		policies = slices.Insert(policies, position-1, policy)
	}
	listener.Policies = policies
}

// applyRule is like applyPolicy. Rules stay in the order of their ids.
func (intent *Intent) applyRule(o messages.RuleOperation) {
	listener := intent.Listener(o.ListenerID)
	listener.Policies = slices.Clone(listener.Policies)
	policy := listener.Policy(o.PolicyID)
	rules := slices.Clone(policy.Rules)
	at, found := slices.BinarySearchFunc(rules, o.Target.ID, func(r messages.Rule, id string) int {
		return cmp.Compare(r.ID, id)
	})
	switch {
	case o.Verb == messages.Update:
		rule := &rules[at]
		set(o.Header, messages.FieldAdminState, &rule.Disabled, o.Rule.Disabled)
		set(o.Header, messages.FieldRuleType, &rule.Type, o.Rule.Type)
		set(o.Header, messages.FieldCompare, &rule.Compare, o.Rule.Compare)
		set(o.Header, messages.FieldKey, &rule.Key, o.Rule.Key)
		set(o.Header, messages.FieldValue, &rule.Value, o.Rule.Value)
		set(o.Header, messages.FieldInvert, &rule.Invert, o.Rule.Invert)
	case o.Verb == messages.Delete && found:
		rules = slices.Delete(rules, at, at+1)
	case o.Verb == messages.Create && !found:
		rules = slices.Insert(rules, at, o.Rule)
	}
	policy.Rules = rules
}

// parentsOf lists the listener and the policy that an L7 object lies under. It is empty for any other.
func parentsOf(operation messages.Operation) []messages.Object {
	switch o := operation.(type) { //nolint:gochecksumtype // The others name their parents in the header.
	case messages.PolicyOperation:
		return []messages.Object{{Kind: messages.KindListener, ID: o.ListenerID}}
	case messages.RuleOperation:
		return []messages.Object{{Kind: messages.KindListener, ID: o.ListenerID}, {Kind: messages.KindPolicy, ID: o.PolicyID}}
	}
	return nil
}

// admitPolicies returns those of the policies and their rules that are admitted.
func admitPolicies(policies []messages.Policy, admit func(messages.Object) bool) (admitted []messages.Policy) {
	for _, policy := range policies {
		policy.Rules = slices.DeleteFunc(slices.Clone(policy.Rules), func(rule messages.Rule) bool {
			return !admit(messages.Object{Kind: messages.KindRule, ID: rule.ID})
		})
		if admit(messages.Object{Kind: messages.KindPolicy, ID: policy.ID}) {
			admitted = append(admitted, policy)
		}
	}
	return admitted
}
