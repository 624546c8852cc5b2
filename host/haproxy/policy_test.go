package haproxy_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"ovnlb/host/haproxy"
	"ovnlb/messages"
	"ovnlb/test/pki"
)

func rule(kind, compare, key, value string) messages.Rule {
	return messages.Rule{Type: kind, Compare: compare, Key: key, Value: value}
}

// policy leads to the pool or the host that has its own id. Its rules get the ids ID-0, ID-1 and so on.
func policy(id string, action messages.Action, rules ...messages.Rule) messages.Policy {
	for i := range rules {
		rules[i].ID = fmt.Sprint(id, "-", i)
	}
	p := messages.Policy{ID: id, Action: action, Rules: rules}
	if action == messages.RedirectToPool {
		p.PoolID = id
	} else if action != messages.Reject {
		p.URL = "https://" + id + ".test"
	}
	return p
}

func (a answer) outcome() string {
	return strings.TrimSpace(fmt.Sprint(a.StatusCode, " ", a.member, a.Header.Get("Location")))
}

func TestRejectionsComeFirstThenRedirectionsThenPools(t *testing.T) {
	t.Parallel()
	has := func(text string) messages.Rule { return rule("PATH", "CONTAINS", "", text) }
	inverted, disabled := has("y"), has("never")
	inverted.Invert, disabled.Disabled = true, true
	proxy := newProxy(members(t, "default")...)
	proxy.Pools = append(proxy.Pools, newPool("first", members(t, "first")...),
		newPool("last", members(t, "last")...), newPool("off"))
	proxy.Pools[3].Disabled = true
	policies := []messages.Policy{
		policy("disabled", messages.Reject, has("/")),
		policy("empty", messages.Reject),
		policy("emptied", messages.Reject, disabled),
		policy("first", messages.RedirectToPool, has("a")),
		policy("url", messages.RedirectToURL, has("b"), disabled),
		policy("reject", messages.Reject, has("c")),
		policy("prefix", messages.RedirectPrefix, has("d")),
		policy("last", messages.RedirectToPool, has("e")),
		policy("off", messages.RedirectToPool, has("f")),
		policy("both", messages.Reject, has("x"), inverted),
	}
	policies[0].Disabled, policies[6].Code = true, 308
	proxy.Listeners[0].Policies = policies
	h := start(t, proxy)
	for path, outcome := range map[string]string{
		"/": "200 default", "/abcdef": "403", "/abdef": "302 https://url.test", "/aef": "200 first",
		"/adef?q=1": "308 https://prefix.test/adef?q=1", "/ef": "200 last", "/f": "503", "/ax": "403",
		"/xy": "200 default",
	} {
		assert.Equal(t, outcome, h.get(call{target: path}).outcome(), path)
	}
}

// matcher serves each rule under a policy of its own, which a request picks with a header.
type matcher struct {
	t    tester
	conn net.Conn
}

func newMatcher(t tester, rules []messages.Rule, url func(int) string) matcher {
	proxy := newProxy()
	for i, tested := range rules {
		p := policy(fmt.Sprint("p", i), messages.RedirectToURL,
			rule("HEADER", "EQUAL_TO", "Which-Rule", fmt.Sprint(i)), tested)
		p.URL = url(i)
		proxy.Listeners[0].Policies = append(proxy.Listeners[0].Policies, p)
	}
	otherwise := policy("otherwise", messages.RedirectToURL, rule("PATH", "STARTS_WITH", "", "/"))
	otherwise.Code = http.StatusSeeOther
	proxy.Listeners[0].Policies = append(proxy.Listeners[0].Policies, otherwise)
	h := newInstance(t)
	plan, err := h.plan(proxy, haproxy.Plan{})
	require.NoError(t, err)
	require.Empty(t, plan.Rejected)
	conn, err := h.load(proxy, nil).dial(call{})
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return matcher{t, conn}
}

func (m matcher) ask(i int, c call) answer {
	c.headers = append(c.headers, fmt.Sprint("Which-Rule: ", i))
	a, err := exchange(m.conn, c)
	require.NoError(m.t, err)
	require.Contains(m.t, []int{http.StatusFound, http.StatusSeeOther}, a.StatusCode, "%+v", c)
	return a
}

func (m matcher) matches(i int, c call) bool { return m.ask(i, c).StatusCode == http.StatusFound }

func TestMeaningOfEachRuleType(t *testing.T) {
	t.Parallel()
	each := func(texts string, build func(string) call) (calls []call) {
		for text := range strings.SplitSeq(texts, "|") {
			calls = append(calls, build(text))
		}
		return calls
	}
	path := func(text string) call { return call{target: text} }
	host := func(text string) call { return call{host: text} }
	header := func(text string) call { return call{headers: strings.Split(text, "\n")} }
	cases := []struct {
		messages.Rule
		build   func(string) call
		yes, no string
	}{
		{rule("PATH", "EQUAL_TO", "", "/a"), path, "/a|/a?b|http://lb/a", "/A|/a/|/%61"},
		{rule("PATH", "REGEX", "", `^/v\d+/`), path, "/v12/x", "/v/|/x/v1/"},
		{rule("HOST_NAME", "EQUAL_TO", "", "a.test"), host, "a.test|A.Test|a.test:8080", "ba.test|a.test.b"},
		{rule("HOST_NAME", "EQUAL_TO", "", "a.test:81"), host, "a.test:81", "a.test|a.test:82"},
		{rule("HOST_NAME", "ENDS_WITH", "", ".a.test"), host, "b.a.test|b.a.test:81", "a.test"},
		{
			rule("FILE_TYPE", "EQUAL_TO", "", "jpg"), path, "/a.jpg|/a.b/c.d.jpg?e.png|/ajpg",
			"/a.jpg/b|/a.jpg.png|/a.JPG",
		},
		{rule("FILE_TYPE", "EQUAL_TO", "", ".jpg"), path, "/a.jpg", "/jpg"},
		{rule("FILE_TYPE", "EQUAL_TO", "", ".sql.gz"), path, "/dump.sql.gz", "/dump.gz"},
		{rule("FILE_TYPE", "REGEX", "", `/uploads/.*\.php$`), path, "/uploads/x.php", "/x.php"},
		{rule("HEADER", "EQUAL_TO", "X-A", "b"), header, "X-A: b, c|X-A: c,b", "X-A: b c"},
		{rule("HEADER", "CONTAINS", "X-A", `"b c"`), header, `X-A: a b c|X-A: "b c"`, "X-A: bc"},
		{rule("FILE_TYPE", "REGEX", "", `^(png|gif)$`), path, "/a.png|/a.gif", "/png|/a.pngx"},
		{rule("FILE_TYPE", "REGEX", "", `.*\.png$`), path, "/a.png", "/apng"},
		{rule("HEADER", "EQUAL_TO", "X-A", "b,c"), header, "x-a: b,c|X-A: b,c\nX-A: d", "X-A: b|X-A: B,C|X-B: b,c"},
		{
			rule("COOKIE", "EQUAL_TO", "a", "b"), header, "Cookie: a=b|Cookie: c=d; a=b; e=f",
			"Cookie: A=b|Cookie: aa=b|A: b",
		},
	}
	var rules []messages.Rule
	for _, c := range cases {
		rules = append(rules, c.Rule)
	}
	m := newMatcher(t, rules, func(int) string { return "/" })
	for i, c := range cases {
		for texts, expected := range map[string]bool{c.yes: true, c.no: false} {
			for _, request := range each(texts, c.build) {
				assert.Equal(t, expected, m.matches(i, request), "%+v with %+v", c.Rule, request)
			}
		}
	}
}

// typed draws text that is rich in what means something to HAProxy, and has none of these characters.
func typed(without string) *rapid.Generator[string] {
	traps := rapid.SampledFrom([]string{
		"-f", "-m", "-i", "--", "-u", "'", `"`, `\`, `\x41`, `\n`, "#", "$", "${PATH}", "$HAPROXY_CFGFILES", "%",
		"%[src]", "%ci", "%%", "{", "}", "(", ")", ",", " ", "\t", "\n", "\r\n", "\n    http-request deny\n", "!",
		"||", " or ", " if ", "é", "\xff", ".*", "[", "a", "B", "[haproxy.cfg:1]",
	})
	piece := rapid.OneOf(traps, traps, rapid.StringN(1, 3, -1), rapid.StringMatching(`[ -~]{1,3}`))
	return rapid.Custom(func(t *rapid.T) string {
		var text []byte
		for _, c := range []byte(strings.Join(rapid.SliceOfN(piece, 1, 4).Draw(t, "pieces"), "")) {
			if strings.IndexByte(without, c) < 0 {
				text = append(text, c)
			}
		}
		return cmp.Or(strings.Trim(string(text), " "), "-f")
	})
}

// bytesFrom lists a range of bytes.
func bytesFrom(first, last int) string {
	var all []byte
	for c := first; c <= last; c++ {
		all = append(all, byte(c))
	}
	return string(all)
}

var (
	controls = bytesFrom(0, 0x1f) + "\x7f"
	unusual  = controls + " " + bytesFrom(0x80, 0xff)
)

// carriers has, for each type of rule, the bytes that a request cannot carry, and how it carries the rest.
var carriers = map[string]struct {
	notInKey, notInValue string
	carry                func(key, text string) call
}{
	"HEADER": {unusual + `"(),/:;<=>?@[\]{}`, controls, func(key, text string) call {
		return call{headers: []string{key + ": " + text}}
	}},
	"COOKIE": {unusual + ",;=$", unusual + `,;"\`, func(key, text string) call {
		return call{headers: []string{"Cookie: " + key + "=" + text}}
	}},
	"PATH": {"", unusual + "?#", func(_, text string) call { return call{target: text} }},
}

var comparisons = map[string]func(text, value string) bool{
	"CONTAINS": strings.Contains, "ENDS_WITH": strings.HasSuffix, "STARTS_WITH": strings.HasPrefix,
	"EQUAL_TO": func(text, value string) bool { return text == value },
	"REGEX":    strings.Contains, // Its value is quoted.
}

var inQuotes = regexp.MustCompile(`(?s)^(?:"(.+)"|'(.+)')$`)

// matches allows for the two things that are not taken literally: quotes around a value, and commas in a header.
func matches(r messages.Rule, text, value string) bool {
	texts := []string{text}
	if r.Type == "HEADER" {
		texts = append(texts, listElements(text)...)
	}
	return slices.ContainsFunc(texts, func(text string) bool {
		return comparisons[r.Compare](text, value) || comparisons[r.Compare](text, inQuotes.ReplaceAllString(value, "$1$2"))
	})
}

// listElements splits a header's line at the commas that are not in a quoted string.
func listElements(line string) (elements []string) {
	for _, found := range listElement.FindAllStringSubmatch(line+",", -1) {
		elements = append(elements, strings.Trim(found[1], " "))
	}
	return elements
}

var listElement = regexp.MustCompile(`((?:[^,"]|"(?:[^"\\]|\\.)*"|".*)*),`)

func TestRuleMatchesExactlyWhatWasTyped(t *testing.T) {
	t.Parallel()
	special := regexp.MustCompile(`[\\.+*?()|\[\]{}^$]`)
	rapid.Check(t, func(t *rapid.T) {
		var rules []messages.Rule
		var values, urls []string
		for range 40 {
			kind := rapid.SampledFrom(slices.Sorted(maps.Keys(carriers))).Draw(t, "type")
			r := rule(kind, rapid.SampledFrom(messages.RuleComparisons).Draw(t, "comparison"), "", "")
			if r.Value = typed(carriers[kind].notInValue).Draw(t, "value"); kind != "PATH" {
				r.Key = "k" + typed(carriers[kind].notInKey).Draw(t, "key")
			} else if r.Compare == "EQUAL_TO" || r.Compare == "STARTS_WITH" {
				r.Value = "/" + r.Value
			}
			if values = append(values, r.Value); r.Compare == "REGEX" {
				r.Value = special.ReplaceAllString(r.Value, `\$0`)
			}
			r.Invert = rapid.Bool().Draw(t, "invert")
			rules, urls = append(rules, r), append(urls, typed(unusual).Draw(t, "URL"))
		}
		m := newMatcher(t, rules, func(i int) string { return urls[i] })
		for i, r := range rules {
			value, carrier := values[i], carriers[r.Type]
			for _, text := range []string{
				value, "x" + value, value + "x", value[1:] + "x", "x" + value[:len(value)-1], strings.ToUpper(value),
				typed(carrier.notInValue).Draw(t, "other"),
			} {
				if text = strings.Trim(text, " "); r.Type == "PATH" && !strings.HasPrefix(text, "/") {
					text = "/" + text
				}
				a, expected := m.ask(i, carrier.carry(r.Key, text)), matches(r, text, value) != r.Invert
				require.Equal(t, expected, a.StatusCode == http.StatusFound, "%#v with %q", r, text)
				require.True(t, !expected || a.Header.Get("Location") == urls[i], "%q became %v", urls[i], a.Header)
			}
		}
	})
}

// Whatever is typed into any field, the configuration keeps the lines and words that harmless text
// gives it. HAProxy then takes it, or the object with that field is rejected and nothing else.
func TestNoTextEscapesItsField(t *testing.T) {
	t.Parallel()
	authority := pki.NewAuthority(t, "authority")
	base := newProxy(messages.Member{ID: "a", Address: loopback(), Port: 80})
	secure(&base, 18443, authority)
	build := func(next func(harmless string) string) messages.Proxy {
		proxy := base
		proxy.Listeners, proxy.Pools = slices.Clone(base.Listeners), slices.Clone(base.Pools)
		proxy.Listeners[1].Settings.TLS = messages.TLS{Ciphers: next("HIGH"), ALPN: []string{next("h2")}}
		for i, kind := range messages.RuleTypes {
			compare := messages.RuleComparisons[i%len(messages.RuleComparisons)]
			p := policy(fmt.Sprint("p", i), messages.RedirectPrefix, rule(kind, compare, next("CN"), next("1")))
			p.URL = next("/")
			proxy.Listeners[0].Policies = append(proxy.Listeners[0].Policies, p)
		}
		pool := newPool("typed", base.Pools[0].Members...)
		pool.Settings.Persistence, pool.Settings.Cookie = messages.ByAppCookie, next("name")
		pool.Settings.Encrypted, pool.Settings.TLS = true, messages.TLS{
			Ciphers: next("HIGH"), ALPN: []string{next("http/1.1")},
		}
		pool.Monitor = monitor(messages.Check{
			Type: messages.MonitorHTTPS, Method: next("GET"), Path: next("/"), Domain: next("a"), Codes: next("200"),
		})
		proxy.Pools = append(proxy.Pools, pool)
		return proxy
	}
	shape := func(config haproxy.Config) (words []int) {
		require.NotRegexp(t, `['"$#]|[^ -~\n]`, config.Text)
		for line := range strings.Lines(config.Text) {
			words = append(words, len(strings.Fields(line)))
		}
		return words
	}
	fields := 0
	harmless, err := haproxy.Render(build(func(text string) string { fields++; return text }), limits)
	require.NoError(t, err)
	rapid.Check(t, func(t *rapid.T) {
		for field := range fields {
			text, at := typed("").Draw(t, "text"), -1
			config, err := haproxy.Render(build(func(harmless string) string {
				if at++; at == field {
					return text
				}
				return harmless
			}), limits)
			if _, refused := errors.AsType[*haproxy.Fault](err); !refused && strings.Trim(text, ":, ") != "" &&
				!inQuotes.MatchString(text) { // A value in quotes is compared both with them and without.
				require.Equal(t, shape(harmless), shape(config), "%q in field %d", text, field)
			}
		}
		plan, err := newInstance(t).plan(build(func(harmless string) string {
			return rapid.OneOf(typed(""), rapid.Just(harmless)).Draw(t, "text")
		}), haproxy.Plan{})
		require.NoError(t, err)
		for _, rejection := range plan.Rejected {
			require.NotContains(t, []string{"web", "pool", "a"}, rejection.Object.ID)
			require.NotRegexp(t, `[\x00-\x1f]`, rejection.Reason)
		}
	})
}
