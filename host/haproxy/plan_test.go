package haproxy_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/host/haproxy"
	"ovnlb/messages"
	"ovnlb/test/pki"
)

func TestOnlyTheObjectAtFaultIsHeldBack(t *testing.T) {
	t.Parallel()
	authority := pki.NewAuthority(t, "authority")
	good := newProxy(messages.Member{ID: "a", Address: loopback(), Port: 80, Weight: 1})
	secure(&good, 18443, authority)
	good.Pools[0].Monitor = monitor(messages.Check{Type: messages.MonitorHTTP})
	good.Listeners[0].Policies = []messages.Policy{
		policy("p", messages.RedirectToURL, rule("PATH", "REGEX", "", "^/a")),
	}
	key := authority.Issue("other").Private()
	mismatched, garbage := keep(good, authority.Public()+key), keep(good, "-----BEGIN CERTIFICATE-----\n"+key)
	// Python, which Octavia checks expressions with, takes this one.
	unusable := messages.Rule{ID: "new", Type: "PATH", Compare: "REGEX", Value: `\N{DASH}\u00e9`}
	type proxy = *messages.Proxy
	unchanged := func(proxy) {}
	for name, c := range map[string]struct {
		// The change is asked for, and the rest of it is served.
		change, rest func(proxy)
		rejected     string
	}{
		"ciphers": {func(p proxy) {
			p.Listeners[1].Settings.TLS.Ciphers, p.Listeners[1].PoolID = "NONSENSE", ""
		}, func(p proxy) { p.Listeners[1].PoolID = "" }, "tls-18443"},
		"suites": {func(p proxy) { p.Listeners[1].Settings.TLS.Ciphers = "TLS_NONSENSE" }, unchanged, "tls-18443"},
		"wrong key": {
			func(p proxy) { p.Listeners[1].Settings.SNI = []messages.SecretID{mismatched} }, unchanged, "tls-18443",
		},
		"missing CA": {
			func(p proxy) { p.Listeners[1].Settings.ClientAuthentication = "MANDATORY" },
			func(p proxy) { p.Listeners = p.Listeners[:1] }, "tls-18443",
		},
		"new listener with a bad CA": {func(p proxy) {
			added := p.Listeners[1]
			added.ID, added.Port = "new", 1
			added.Settings.ClientAuthentication, added.Settings.ClientCA = "MANDATORY", garbage
			p.Listeners = append(p.Listeners, added)
		}, unchanged, "new"},
		"pool": {func(p proxy) {
			p.Pools[0].Settings.Encrypted, p.Pools[0].Settings.TLS.Ciphers = true, "NONSENSE"
			p.Pools[0].Members[0].Weight = 2
		}, func(p proxy) { p.Pools[0].Settings.Encrypted, p.Pools[0].Members[0].Weight = true, 2 }, "pool"},
		"new pool": {func(p proxy) {
			added := newPool("new")
			added.Settings.Encrypted, added.Settings.Certificate = true, mismatched
			p.Pools = append(p.Pools, added)
		}, unchanged, "new"},
		"member":  {func(p proxy) { p.Pools[0].Members[0].Weight = 257 }, unchanged, "a"},
		"monitor": {func(p proxy) { p.Pools[0].Monitor.Codes = "all" }, unchanged, "monitor"},
		"policy":  {func(p proxy) { p.Listeners[0].Policies[0].Code = 200 }, unchanged, "p"},
		"changed rule": {func(p proxy) {
			p.Listeners[0].Policies[0].Rules[0].Value, p.Listeners[0].Policies[0].Code = "(", 301
		}, func(p proxy) { p.Listeners[0].Policies[0].Code = 301 }, "p-0"},
		"added rule": {func(p proxy) {
			p.Listeners[0].Policies[0].Rules = append(p.Listeners[0].Policies[0].Rules, unusable)
		}, unchanged, "new"},
		"replaced rule": {func(p proxy) { p.Listeners[0].Policies[0].Rules[0] = unusable }, unchanged, "new"},
		"new policy": {func(p proxy) {
			p.Listeners[0].Policies = append(p.Listeners[0].Policies,
				policy("q", messages.Reject, rule("PATH", "CONTAINS", "", "/"), unusable))
		}, func(p proxy) {
			p.Listeners[0].Policies = append(p.Listeners[0].Policies, policy("q", messages.Reject))
		}, "q-1 q-0"},
		"two faults": {func(p proxy) {
			p.Listeners[0].Policies[0].Rules[0].Value, p.Listeners[1].Settings.TLS.Ciphers = "(", "NONSENSE"
		}, unchanged, "p-0 tls-18443"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wanted, expected := changed(t, good, c.change), changed(t, good, c.rest)
			before := changed(t, wanted, unchanged)
			plan, err := newInstance(t).plan(wanted, haproxy.Plan{Proxy: good})
			require.NoError(t, err)
			assert.Equal(t, before, wanted, "the specification itself was changed")
			expected.Secrets = nil
			assert.Equal(t, expected, changed(t, plan.Proxy, unchanged))
			var ids []string
			for _, rejection := range plan.Rejected {
				ids = append(ids, rejection.Object.ID)
				assert.NotContains(t, rejection.Reason, strings.Split(string(key), "\n")[1][:20])
				t.Log(rejection)
			}
			assert.Equal(t, c.rejected, strings.Join(ids, " "))
		})
	}
}

func changed(t *testing.T, original messages.Proxy, change func(*messages.Proxy)) (copied messages.Proxy) {
	encoded, err := json.Marshal(original)
	require.NoError(t, errors.Join(err, json.Unmarshal(encoded, &copied)))
	change(&copied)
	return copied
}

func TestNoObjectIsBlamedForTheHostsFault(t *testing.T) {
	for _, fault := range []error{haproxy.Refusal("[ALERT] (1) : out of memory"), errors.New("cannot fork")} {
		_, err := haproxy.MakePlan(newProxy(), haproxy.Plan{}, haproxy.Environment{
			Check: func(haproxy.Config) error { return fault },
		})
		assert.Equal(t, fault, err)
	}
}
