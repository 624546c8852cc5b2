package haproxy_test

import (
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"ovnlb/messages"
)

func not(r messages.Rule) messages.Rule {
	r.Invert = true
	return r
}

// rejecting serves each list of rules as a REJECT on a listener of its own. Their ports count up from webPort.
func rejecting(t tester, policies ...[]messages.Rule) *instance {
	proxy := newProxy(members(t, "a")...)
	proxy.Listeners = nil
	for i, rules := range policies {
		listener := newListener(fmt.Sprint("web", i), uint16(webPort+i), messages.HTTP)
		listener.Policies = []messages.Policy{policy(fmt.Sprint("p", i), messages.Reject, rules...)}
		proxy.Listeners = append(proxy.Listeners, listener)
	}
	return start(t, proxy)
}

func TestWhatARejectionBlocks(t *testing.T) {
	t.Parallel()
	target := func(text string) call { return call{target: text} }
	host := func(text string) call { return call{host: text} }
	header := func(text string) call { return call{headers: []string{"X-A: " + text}} }
	type rules = []messages.Rule
	under := func(prefix string) messages.Rule { return rule("PATH", "STARTS_WITH", "", prefix) }
	deep := strings.Repeat("/x", 9) + strings.Repeat("/..", 9)
	cases := []struct {
		rules
		build           func(string) call
		blocked, served string
	}{
		{rules{rule("FILE_TYPE", "EQUAL_TO", "", ".sql.gz")}, target, "/dump.sql.gz|/dump.sql%2Egz", "/dump.gz"},
		{rules{rule("FILE_TYPE", "REGEX", "", `/uploads/.*\.php$`)}, target, "/uploads/x.php|/uploads/x.ph%70", "/x.php"},
		{rules{rule("FILE_TYPE", "REGEX", "", `^php$`)}, target, "/x.php|/x%2ephp", "/php"},
		{rules{not(rule("FILE_TYPE", "EQUAL_TO", "", ".tar.gz"))}, target, "/a.gz", "/a.tar.gz"},
		{rules{not(rule("FILE_TYPE", "REGEX", "", `^[^.]*$|^png$`))}, target, "/a.png", "/a"},
		{rules{rule("HEADER", "EQUAL_TO", "X-A", "b")}, header, "b|b, c|c,b", "b c"},
		{rules{rule("HEADER", "EQUAL_TO", "X-A", "b,c")}, header, "b,c", "b"},
		{rules{rule("HEADER", "CONTAINS", "X-A", `"Bad Bot"`)}, header, "a Bad Bot", "Bad"},
		{rules{not(rule("HEADER", "EQUAL_TO", "X-A", "b"))}, header, "c", "b|c, b"},
		{rules{not(rule("HEADER", "REGEX", "X-A", "b.*c"))}, header, "b,c", "b c"},
		{rules{not(rule("HEADER", "EQUAL_TO", "X-A", `"b c"`))}, header, `"b c"|b`, "b c"},
		{rules{not(rule("HEADER", "EQUAL_TO", "X-A", "b#c"))}, header, "b", "b#c"},
		{rules{rule("HOST_NAME", "EQUAL_TO", "", "a.test")}, host, "A.test|a.test:81", "b.test"},
		{rules{not(rule("HOST_NAME", "EQUAL_TO", "", "a.test"))}, host, "b.test|a.test:81", "A.test"},
		{
			rules{under("/admin")}, target,
			"/admin|/%61dmin|//admin|/x/../admin|/./admin|/../admin|/x/%2e%2E%2fadmin|/%61dmin/%zz%|/%00/../admin|" +
				"/x%0a/../admin|/x%3f/../admin|/admin/../x|http://lb//admin|" + deep + "/admin|/" +
				strings.Repeat("%", 7000) + "/../admin|" + strings.Repeat("/.", 3500) + "/admin",
			"/|/x/admin|/%2561dmin|/x//y/./z/../%7e?q=/../admin|/x/..y/admin|/.well-known/a+b|/x/y/../admin",
		},
		{rules{rule("PATH", "EQUAL_TO", "", "/caf%C3%A9/")}, target, "/caf%c3%a9/|/caf%C3%A9/.|/caf%C3%A9/x/..", "/cafe/"},
		{rules{rule("PATH", "EQUAL_TO", "", "/a%zz")}, target, "/%61%zz", "/azz"},
		{rules{not(under("/my%20files/"))}, target, "/x|/my%20files/../x|/x/../my%20files/", "/my%20files/a%20b"},
		// These paths take more steps or stack than a regular expression gets.
		{rules{rule("PATH", "REGEX", "", `(a+)+$|secret`)}, target, "/" + strings.Repeat("a", 300) + "b/secret", "/aab/open"},
		{rules{rule("PATH", "REGEX", "", `^/(\w+/?)+\.php$`)}, target, "/a/b.php", "/static/assets/images/customer_dashboard_header_logo.png"},
		{rules{rule("PATH", "REGEX", "", `^/(\w|/)+\.php$`)}, target, "/" + strings.Repeat("a", 7000) + ".php", "/a.png"},
		{rules{rule("PATH", "REGEX", "", `.*\.php`)}, target, "/a.php", "/" + strings.Repeat("a", 7000)},
		{rules{rule("PATH", "REGEX", "", `\Q/a.`), rule("PATH", "REGEX", "", `(?x)b#c`), rule("PATH", "REGEX", "", `(*UTF)d`)}, target, "/a.bd", "/a.b|/axbd|/a.d|/a.b" + strings.Repeat("x", 300)},
		{rules{rule("HEADER", "REGEX", "X-B", "b")}, header, "", "b"},
		// The rules of one policy are about the same form of the path.
		{rules{under("/a/"), not(under("/a/open/"))}, target, "/a/x|/a/open/../x|//a/x", "/a/open/x|//a/open/x"},
		{rules{under("/a"), rule("HOST_NAME", "EQUAL_TO", "", "other")}, target, "", "/a|//a"},
		{rules{under("/a"), rule("HOST_NAME", "EQUAL_TO", "", "lb")}, target, "/a|//a", "//b"},
	}
	var policies []rules
	for _, c := range cases {
		policies = append(policies, c.rules)
	}
	h := rejecting(t, policies...)
	for i, c := range cases {
		for texts, outcome := range map[string]string{c.blocked: "403", c.served: "200 a"} {
			for text := range strings.FieldsFuncSeq(texts, func(c rune) bool { return c == '|' }) {
				request := c.build(text)
				request.port = uint16(webPort + i)
				assert.Equal(t, outcome, h.get(request).outcome(), "%+v with %.80q", c.rules, text)
			}
		}
	}
}

func TestRejectionKnowsTheNormalFormOfAnyPathAndForwardsItUnchanged(t *testing.T) {
	t.Parallel()
	piece := rapid.SampledFrom([]string{"/", "/", "/a", "/b", "/.", "/..", "/..", ".", "a", "%2e", "%2F", "%61", "%25", "+"})
	rapid.Check(t, func(t *rapid.T) {
		var sent []string
		var policies [][]messages.Rule
		for range 30 {
			target := "/" + strings.Join(rapid.SliceOfN(piece, 0, 12).Draw(t, "pieces"), "")
			decoded, err := url.PathUnescape(target)
			require.NoError(t, err)
			normal := path.Clean(decoded)
			if last := decoded[strings.LastIndex(decoded, "/")+1:]; normal != "/" && (last == "" || last == "." || last == "..") {
				normal += "/"
			}
			exactly := "^(" + regexp.QuoteMeta(normal) + "|" + regexp.QuoteMeta(target) + ")$"
			sent = append(sent, target)
			policies = append(policies, []messages.Rule{rule("PATH", "REGEX", "", "^"+regexp.QuoteMeta(normal)+"$")},
				[]messages.Rule{not(rule("PATH", "REGEX", "", exactly))})
		}
		h := rejecting(t, policies...)
		for i, target := range sent {
			require.Equal(t, "403", h.get(call{port: uint16(webPort + 2*i), target: target}).outcome(), target)
			served := h.get(call{port: uint16(webPort + 2*i + 1), target: target})
			require.Equal(t, "200 a", served.outcome(), target)
			require.Equal(t, target, served.seen.RequestURI)
		}
	})
}
