package haproxy

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"ovnlb/messages"
)

// policies lets the first match win. HAProxy by itself would try every rejection and redirection
// before any choice of a pool, so that choice is noted in a variable which silences the later policies.
func (r *renderer) policies(listener messages.Listener) {
	if !slices.ContainsFunc(listener.Policies, messages.Policy.InForce) {
		return
	}
	r.line("acl routed var(txn.backend) -m found")
	for _, policy := range listener.Policies {
		if !policy.InForce() {
			continue
		}
		conditions := []string{"!routed"}
		for _, rule := range policy.Rules {
			if !rule.Disabled {
				conditions = append(conditions, r.rule(rule))
			}
		}
		r.begin(messages.KindPolicy, policy.ID)
		r.line("http-request %s if %s", r.action(policy, listener), strings.Join(conditions, " "))
	}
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

var comparisons = map[string]string{
	"CONTAINS": "sub", "ENDS_WITH": "end", "EQUAL_TO": "str", "REGEX": "reg", "STARTS_WITH": "beg",
}

// rule declares an ACL, and returns the condition that uses it. An ACL matches if any of its lines does.
func (r *renderer) rule(rule messages.Rule) string {
	r.begin(messages.KindRule, rule.ID)
	name := "rule_" + rule.ID
	compare := func(flags string, expressions ...string) {
		method, known := comparisons[rule.Compare]
		if !known {
			r.refuse("this agent does not know the comparison %.80q", rule.Compare)
		}
		for _, expression := range expressions {
			// Without the two dashes, a value such as -f would be a flag that reads a file.
			r.line("acl %s %s %s-m %s -- %s", name, r.word(expression), flags, method, r.word(rule.Value))
		}
	}
	switch rule.Type {
	case "PATH":
		compare("", "path")
	case "HOST_NAME": // The value may be typed with the port or without.
		compare("-i ", "req.fhdr(host)", `req.fhdr(host),regsub(':[0-9]+$','')`)
	case "FILE_TYPE": // The value may be typed with the dot or without.
		const extension = `path,regsub('^.*?(\.[^./]*)?$','\1')`
		compare("", extension, extension+`,regsub('^\.','')`)
	case "HEADER":
		compare("", r.named("req.fhdr", rule.Key))
	case "COOKIE":
		compare("", r.named("req.cook", rule.Key))
	case "SSL_DN_FIELD":
		compare("", r.subjectField(rule.Key))
	case "SSL_CONN_HAS_CERT":
		r.line("acl %s ssl_c_used", name)
	case "SSL_VERIFY_RESULT":
		code, err := strconv.ParseUint(rule.Value, 10, 31)
		if err != nil {
			r.refuse("%.80q is not the number of a verification result", rule.Value)
		}
		// The variable stays unset for a client with no certificate, for which HAProxy would give 0: success.
		r.line("http-request set-var(txn.verified) ssl_c_verify if { ssl_c_used }")
		r.line("acl %s var(txn.verified) -m int eq %d", name, code)
	default:
		r.refuse("this agent does not know the type %.80q", rule.Type)
	}
	if rule.Invert {
		return "!" + name
	}
	return name
}

// subjectField reads a key such as CN, or OU-2 for the second field of that name.
func (r *renderer) subjectField(key string) string {
	field, position, numbered := strings.Cut(key, "-")
	occurrence, err := strconv.ParseUint(position, 10, 8)
	if !numbered || err != nil {
		field, occurrence = key, 1
	}
	if !consistsOf(field, "-") {
		r.refuse("%.80q is not a field of a distinguished name", key)
	}
	return "ssl_c_s_dn(" + field + "," + strconv.FormatUint(occurrence, 10) + ")"
}
