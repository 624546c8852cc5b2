package haproxy

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	"ovnlb/messages"
)

// anyRequest is the type of a rule that always matches. Octavia has no such type; see closePolicy.
const anyRequest = "ANY_REQUEST"

var comparisons = map[string]string{
	"CONTAINS": "sub", "ENDS_WITH": "end", "EQUAL_TO": "str", "REGEX": "reg", "STARTS_WITH": "beg",
}

// reading is one way to understand a rule: a part of the request, and HAProxy's method of comparing it.
type reading struct{ expression, method string }

func readsPath(rule messages.Rule) bool { return rule.Type == "PATH" || rule.Type == "FILE_TYPE" }

// rule declares an ACL, and returns the condition that uses it. An ACL matches if any of its lines does.
func (r *renderer) rule(rule messages.Rule, action messages.Action, path pathForm) string {
	r.begin(messages.KindRule, rule.ID)
	name := "rule_" + rule.ID
	switch {
	case path == normalPath && !readsPath(rule): // It was declared for the path as sent.
	case path == normalPath:
		name = "normal_" + rule.ID
		r.compareText(name, rule, action, path)
	case rule.Type == anyRequest:
		r.line("acl %s always_true", name)
	case rule.Type == "SSL_CONN_HAS_CERT":
		r.line("acl %s ssl_c_used", name)
	case rule.Type == "SSL_VERIFY_RESULT":
		r.compareVerification(name, rule, action)
	default:
		r.compareText(name, rule, action, path)
	}
	if rule.Invert {
		return "!" + name
	}
	return name
}

// compareVerification handles a client with no certificate, for which HAProxy gives 0: success. Such a
// client must not pass as verified, but a rejection of the result 0 catches it, as the amphora's does.
func (r *renderer) compareVerification(name string, rule messages.Rule, action messages.Action) {
	code, err := strconv.ParseUint(rule.Value, 10, 31)
	if err != nil {
		r.refuse("%.80q is not the number of a verification result", rule.Value)
	}
	if action == messages.Reject && !rule.Invert {
		r.line("acl %s ssl_c_verify -m int eq %d", name, code)
		return
	}
	r.line("http-request set-var(txn.verified) ssl_c_verify if { ssl_c_used }")
	r.line("acl %s var(txn.verified) -m int eq %d", name, code)
}

// compareText matches what the amphora does, and also what else the user may have meant. An inverted rule
// of a rejection gets only the amphora's reading, because each further one would let more requests through.
func (r *renderer) compareText(name string, rule messages.Rule, action messages.Action, path pathForm) {
	readings, values := r.readings(rule, string(path)), []string{unquoted(rule.Value), rule.Value}
	if action == messages.Reject && rule.Invert {
		readings, values = readings[:1], values[:1]
	}
	if path == normalPath && rule.Compare != "REGEX" { // Octavia takes other letters than ASCII's only as escapes.
		if decoded, err := url.PathUnescape(values[0]); err == nil && !strings.Contains(decoded, "\x00") {
			values = append(values, decoded)
		}
	}
	flags := ""
	if rule.Type == "HOST_NAME" {
		flags = "-i "
	}
	var patterns []string
	for _, value := range values {
		if pattern := r.word(value); !slices.Contains(patterns, pattern) {
			patterns = append(patterns, pattern)
		}
	}
	for _, read := range readings {
		// Without the two dashes, a value such as -f would be a flag that reads a file.
		r.line("acl %s %s %s-m %s -- %s", name, r.word(read.expression), flags, read.method, strings.Join(patterns, " "))
	}
	if action == messages.Reject && !rule.Invert && rule.Compare == "REGEX" {
		r.matchUndecided(name, readings[0].expression, flags, values[0])
	}
}

// longText is the length from which a sound regular expression can run out of steps or stack. On a shorter text only one with
// nested repetitions does, and then nearly always on harmless requests that it would not have matched.
const longText = 256

// matchUndecided makes an ACL also match a long text on which its regular expression runs out of steps or stack. HAProxy
// counts that as no match, so a client could pad a path until it passes a rejection. With the end of the text as a last
// alternative, an expression fails only in that way.
func (r *renderer) matchUndecided(name, expression, flags, pattern string) {
	if strings.Contains(pattern, "(*") { // A verb can end a match on purpose, or must come first.
		return
	}
	// Whatever precedes the closing parenthesis ends any quotation or comment that the pattern leaves open.
	always := r.word("(?:" + pattern + "\\E(?x)\n)|\\z")
	undecided, sample := "txn.undecided_"+strings.ReplaceAll(name, "-", "_"), r.word(expression)
	r.line("http-request set-var(%s) bool(true) if { %s -m len ge %d } !{ %[2]s %[4]s-m reg -- %s }", undecided, sample, longText, flags, always)
	r.line("acl %s var(%s) -m found", name, undecided)
}

// readings returns at least one, and the amphora's first.
func (r *renderer) readings(rule messages.Rule, path string) []reading {
	method, known := comparisons[rule.Compare]
	if !known {
		r.refuse("this agent does not know the comparison %.80q", rule.Compare)
	}
	switch rule.Type {
	case "PATH":
		return []reading{{path, method}}
	case "FILE_TYPE": // The amphora looks at the whole path. An expression may be meant for the extension alone.
		if rule.Compare == "EQUAL_TO" {
			return []reading{{path, "end"}}
		}
		extension := path + `,regsub('^.*?(\.[^./]*)?$','\1')`
		return []reading{{path, method}, {extension, method}, {extension + `,regsub('^\.','')`, method}}
	case "HOST_NAME": // The value may be typed with the port or without.
		const whole = "req.fhdr(host)"
		return []reading{{"req.hdr(host)", method}, {whole, method}, {whole + `,regsub(':[0-9]+$','')`, method}}
	case "HEADER": // The amphora splits each line at its commas. The value may be meant for a whole line.
		return []reading{{r.named("req.hdr", rule.Key), method}, {r.named("req.fhdr", rule.Key), method}}
	case "COOKIE":
		return []reading{{r.named("req.cook", rule.Key), method}}
	case "SSL_DN_FIELD":
		return []reading{{r.subjectField(rule.Key), method}}
	}
	r.refuse("this agent does not know the type %.80q", rule.Type)
	return []reading{{}}
}

// unquoted drops the quotes around a value, because Octavia takes one with a space only in quotes.
func unquoted(value string) string {
	if last := len(value) - 1; last > 1 && (value[0] == '"' || value[0] == '\'') && value[last] == value[0] {
		return value[1:last]
	}
	return value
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
