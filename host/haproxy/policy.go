package haproxy

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"ovnlb/messages"
)

// policies writes them in the order that Octavia promises: rejections, then redirections, then pools,
// and each of those by position.
func (r *renderer) policies(listener messages.Listener) {
	policies := slices.DeleteFunc(slices.Clone(listener.Policies), func(p messages.Policy) bool { return !p.InForce() })
	if len(policies) == 0 {
		return
	}
	slices.SortStableFunc(policies, func(a, b messages.Policy) int { return precedence(a) - precedence(b) })
	// The pool is chosen here and kept in a variable, so that rules see the headers as the client sent them.
	r.line("acl routed var(txn.backend) -m found")
	if slices.ContainsFunc(policies, rejectsPaths) {
		r.normalisePath()
	}
	for _, policy := range policies {
		r.policy(policy, listener, pathAsSent, "!routed")
		if rejectsPaths(policy) {
			r.policy(policy, listener, normalPath, oddPath)
		}
	}
}

func precedence(policy messages.Policy) int {
	switch policy.Action {
	case messages.Reject:
		return 0
	case messages.RedirectToPool:
		return 2
	default:
		return 1
	}
}

func rejectsPaths(policy messages.Policy) bool {
	return policy.Action == messages.Reject &&
		slices.ContainsFunc(policy.Rules, func(rule messages.Rule) bool { return !rule.Disabled && readsPath(rule) })
}

// policy applies its action to the requests that meet a first condition, and match with this form of their path.
func (r *renderer) policy(policy messages.Policy, listener messages.Listener, path pathForm, first string) {
	conditions := []string{first}
	for _, rule := range policy.Rules {
		if !rule.Disabled {
			conditions = append(conditions, r.rule(rule, policy.Action, path))
		}
	}
	r.begin(messages.KindPolicy, policy.ID)
	r.line("http-request %s if %s", r.action(policy, listener), strings.Join(conditions, " "))
}

func (r *renderer) action(policy messages.Policy, listener messages.Listener) string {
	redirect := func(kind string) string {
		target := r.word(literal(percentEncoded(policy.URL)))
		return "redirect " + kind + " " + target + " code " + strconv.Itoa(cmp.Or(policy.Code, 302))
	}
	switch policy.Action {
	case messages.Reject:
		return "deny deny_status 403"
	case messages.RedirectToURL:
		return redirect("location")
	case messages.RedirectPrefix:
		return redirect("prefix")
	case messages.RedirectToPool:
		if backend := r.backend(policy.PoolID, listener); backend != "" {
			return "set-var(txn.backend) str(" + backend + ")"
		}
		// The request was not meant for the default pool, so it does not go there instead.
		return "return status 503 default-errorfiles"
	}
	r.refuse("this agent does not know the action %.80q", policy.Action)
	return ""
}
