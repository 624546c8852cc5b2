package models

import (
	"cmp"
	"net/http"
	"slices"
	"unicode/utf8"

	"ovnlb/messages"
)

// MaxPolicies is how many one listener may have.
const MaxPolicies = 1000

// The limits are Octavia's own.
const (
	maxRules = 50
	maxText  = 255
)

type Policy struct {
	ID           string          `json:"l7policy_id"`
	ListenerID   string          `json:"listener_id"`
	AdminStateUp *bool           `json:"admin_state_up"`
	Position     int             `json:"position"`
	Action       messages.Action `json:"action"`
	PoolID       string          `json:"redirect_pool_id"`
	URL          string          `json:"redirect_url"`
	Prefix       string          `json:"redirect_prefix"`
	Code         int             `json:"redirect_http_code"`
	Rules        []Rule          `json:"rules"`
}

type Rule struct {
	ID           string `json:"l7rule_id"`
	PolicyID     string `json:"l7policy_id"`
	AdminStateUp *bool  `json:"admin_state_up"`
	Type         string `json:"type"`
	Compare      string `json:"compare_type"`
	Key          string `json:"key"`
	Value        string `json:"value"`
	Invert       bool   `json:"invert"`
}

func convertPolicies(models []Policy) ([]messages.Policy, error) {
	if err := AtMost("L7 policies on a listener", len(models), MaxPolicies); err != nil {
		return nil, err
	}
	byPosition := func(a, b Policy) int { return cmp.Compare(a.Position, b.Position) }
	return convertAll(slices.SortedStableFunc(slices.Values(models), byPosition), Policy.Convert)
}

// Convert keeps only the fields that the action uses, since Octavia leaves the others as they were.
func (m Policy) Convert() (messages.Policy, error) {
	policy := messages.Policy{ID: m.ID, Disabled: disabled(m.AdminStateUp), Action: m.Action}
	var actionErr, ruleErr error
	switch m.Action {
	case messages.RedirectToPool:
		policy.PoolID, actionErr = m.PoolID, CheckOptionalID("redirect_pool_id", m.PoolID)
	case messages.RedirectToURL:
		policy.URL, policy.Code = m.URL, cmp.Or(m.Code, http.StatusFound)
	case messages.RedirectPrefix:
		policy.URL, policy.Code = m.Prefix, cmp.Or(m.Code, http.StatusFound)
	default:
		actionErr = oneOf("the L7 action", m.Action, messages.Reject)
	}
	policy.Rules, ruleErr = convertAll(m.Rules, Rule.Convert)
	// All of a policy's rules must match, so their order means nothing, and Octavia keeps none.
	slices.SortFunc(policy.Rules, func(a, b messages.Rule) int { return cmp.Compare(a.ID, b.ID) })
	return policy, cmp.Or(CheckID("l7policy_id", m.ID), actionErr, ruleErr,
		AtMost("L7 rules in a policy", len(m.Rules), maxRules), short("a redirection's URL", policy.URL))
}

func (m Rule) Convert() (messages.Rule, error) {
	rule := messages.Rule{
		ID: m.ID, Disabled: disabled(m.AdminStateUp),
		Type: m.Type, Compare: m.Compare, Key: m.Key, Value: m.Value, Invert: m.Invert,
	}
	return rule, cmp.Or(CheckID("l7rule_id", m.ID), oneOf("the L7 rule type", m.Type, messages.RuleTypes...),
		oneOf("compare_type", m.Compare, messages.RuleComparisons...),
		short("a rule's key", m.Key), short("a rule's value", m.Value))
}

func short(what, text string) error {
	return AtMost("characters in "+what, utf8.RuneCountInString(text), maxText)
}
