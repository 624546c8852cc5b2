package haproxy

import (
	"fmt"
	"net/netip"
	"strings"
)

// HAProxy reads a line in up to two passes. The first cuts it into words. Some words are then read
// again, as a sample expression or as a log format. A tenant's text is escaped for each pass.

// word escapes text for the first pass, which would act on spaces, quotes, $, # and backslashes.
func (r *renderer) word(text string) string {
	if text == "" || strings.Contains(text, "\x00") {
		r.refuse("%.80q is empty or has a NUL character, which HAProxy cannot take", text)
	}
	var escaped strings.Builder
	for _, c := range []byte(text) {
		if alphanumeric(c) || strings.IndexByte("/._-:,=()", c) >= 0 {
			escaped.WriteByte(c)
		} else {
			fmt.Fprintf(&escaped, `\x%02x`, c)
		}
	}
	return escaped.String()
}

func alphanumeric(c byte) bool {
	return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

// consistsOf reports whether text is not empty, and has only letters, digits and these other characters.
func consistsOf(text, others string) bool {
	for _, c := range []byte(text) {
		if !alphanumeric(c) && strings.IndexByte(others, c) < 0 {
			return false
		}
	}
	return text != ""
}

// argument escapes text for a sample expression, which would act on commas and parentheses.
func argument(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// named returns the expression that fetches a header or a cookie. With no name it would fetch any.
func (r *renderer) named(fetch, name string) string {
	if name == "" || name != percentEncoded(name) {
		r.refuse("%.80q is not the name of a header or a cookie", name)
	}
	return fetch + "(" + argument(name) + ")"
}

// literal escapes text for a log format, in which % begins a variable.
func literal(text string) string { return strings.ReplaceAll(text, "%", "%%") }

// percentEncoded keeps text within its own field of a request or an answer.
func percentEncoded(text string) string {
	var encoded strings.Builder
	for _, c := range []byte(text) {
		if c <= ' ' || c >= 0x7f {
			fmt.Fprintf(&encoded, "%%%02X", c)
		} else {
			encoded.WriteByte(c)
		}
	}
	return encoded.String()
}

// endpoint drops an address's zone, which is free text.
func endpoint(address netip.Addr, port uint16) string {
	return fmt.Sprintf("%s@%s:%d", family(address), address.WithZone(""), port)
}

func family(address netip.Addr) string {
	if address.Is4() {
		return "ipv4"
	}
	return "ipv6"
}
