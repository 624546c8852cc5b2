package haproxy_test

import (
	"crypto/tls"
	"net"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/host/haproxy"
	"ovnlb/messages"
	"ovnlb/test/pki"
)

// Python, which Octavia checks expressions with, takes this one, and PCRE2 does not.
const refusedExpression = `^/(admin|caf\u00e9)`

// servePlanned has HAProxy serve as much of a specification as it takes.
func (h *instance) servePlanned(wanted messages.Proxy, previous haproxy.Plan) haproxy.Plan {
	h.t.Helper()
	plan, err := h.plan(wanted, previous)
	require.NoError(h.t, err)
	served := plan.Proxy
	served.Secrets = wanted.Secrets
	h.load(served, nil)
	return plan
}

func standIns(plan haproxy.Plan) (all []messages.Policy) {
	for _, rejection := range plan.Rejected {
		if rejection.StandIn != nil {
			all = append(all, *rejection.StandIn)
		}
	}
	return all
}

func TestRefusedPolicyOpensNothing(t *testing.T) {
	t.Parallel()
	for action, guarded := range map[messages.Action]string{
		messages.Reject: "403", messages.RedirectToURL: "302 https://p.test", messages.RedirectToPool: "200 p",
	} {
		good := newProxy(members(t, "a")...)
		good.Pools = append(good.Pools, newPool("p", members(t, "p")...))
		good.Listeners[0].Policies = []messages.Policy{
			policy("p", action, rule("PATH", "REGEX", "", "^/admin"), rule("HOST_NAME", "EQUAL_TO", "", "lb")),
		}
		bad := changed(t, good, func(p *messages.Proxy) { p.Listeners[0].Policies[0].Rules[0].Value = refusedExpression })
		before := good.Listeners[0].Policies
		with := func(change func(*messages.Proxy)) haproxy.Plan { return haproxy.Plan{Proxy: changed(t, good, change)} }
		lacking := with(func(p *messages.Proxy) { p.Listeners[0].Policies = nil })
		leftOut := lacking
		leftOut.Rejected = []messages.Rejection{{Object: messages.Object{Kind: messages.KindPolicy, ID: "p"}}}
		closed, err := newInstance(t).plan(bad, haproxy.Plan{})
		require.NoError(t, err)
		// These are the answers to /admin, to /, and to /admin of another host.
		asBefore, shut, open := []string{guarded, "200 a", "200 a"}, []string{"403", "403", "200 a"}, []string{"200 a", "200 a", "200 a"}
		h := newInstance(t)
		for name, c := range map[string]struct {
			previous   haproxy.Plan
			remembered []messages.Policy
			answers    []string
		}{
			"it served the earlier form":              {haproxy.Plan{Proxy: good}, nil, asBefore},
			"it is new, and is told the earlier form": {haproxy.Plan{}, before, asBefore},
			"it missed the earlier form, and is told": {lacking, before, asBefore},
			"it closed the policy, and is told later": {closed, before, asBefore},
			"it is told so by one that missed it":     {haproxy.Plan{Proxy: good}, []messages.Policy{policy("p", action)}, asBefore},
			"it knows that the policy is new":         {lacking, nil, open},
			"it is told that the policy is new":       {haproxy.Plan{}, []messages.Policy{policy("p", action)}, open},
			"it is new, and is told nothing":          {haproxy.Plan{}, nil, shut},
			"it closed the policy before":             {closed, nil, shut},
			"its listener was disabled":               {with(func(p *messages.Proxy) { p.Listeners = nil }), nil, shut},
			"the earlier form is refused too":         {haproxy.Plan{Proxy: bad}, nil, shut},
			"the first release left the policy out":   {leftOut, nil, shut},
		} {
			wanted := bad
			wanted.StandIns = c.remembered
			// A proxy must come to the same end again after any other change.
			plan := h.servePlanned(wanted, c.previous)
			again, err := h.plan(wanted, plan)
			require.NoError(t, err)
			assert.Equal(t, plan.Proxy, again.Proxy, "%s: %s", action, name)

			var answers []string
			for _, request := range []call{{target: "/admin"}, {}, {target: "/admin", host: "other"}} {
				answers = append(answers, h.get(request).outcome())
			}
			assert.Equal(t, c.answers, answers, "%s: %s", action, name)
			if c.answers[1] == "403" {
				assert.Empty(t, standIns(plan), "%s: other proxies must not be told to close it", name)
			} else {
				assert.Equal(t, plan.Proxy.Listeners[0].Policies, standIns(plan), name)
			}
		}
		mended := h.servePlanned(good, closed)
		assert.Empty(t, mended.Rejected)
		assert.Equal(t, "200 a", h.get(call{}).outcome())
	}
}

func TestNewProxyClosesWhatItCannotEnforce(t *testing.T) {
	t.Parallel()
	proxy := newProxy(members(t, "a")...)
	admin := rule("PATH", "STARTS_WITH", "", "/admin")
	inverted, tcp := newListener("inverted", 18081, messages.HTTP), newListener("tcp", 18082, messages.ProxiedTCP)
	proxy.Pools[0].Settings.Application = messages.ProxiedTCP
	proxy.Listeners[0].Policies = []messages.Policy{policy("code", messages.RedirectToURL, admin)}
	proxy.Listeners[0].Policies[0].Code = 200
	inverted.Policies = []messages.Policy{policy("two", messages.Reject,
		not(rule("PATH", "REGEX", "", refusedExpression)), rule("LATER", "EQUAL_TO", "", "a"))}
	tcp.Policies = []messages.Policy{policy("tcp", messages.Reject, admin)}
	proxy.Listeners = append(proxy.Listeners, inverted, tcp)
	h := newInstance(t)
	h.servePlanned(proxy, haproxy.Plan{})

	assert.Equal(t, "403", h.get(call{target: "/admin"}).outcome())
	assert.Equal(t, "200 a", h.get(call{}).outcome())
	assert.Equal(t, "403", h.get(call{port: inverted.Port}).outcome())
	assert.Equal(t, "403", h.get(call{port: tcp.Port, target: "/admin"}).outcome())
}

func TestEarlierFormOfAListenerAdmitsNobodyWhomTheNewOneRefuses(t *testing.T) {
	t.Parallel()
	const port = 18443
	authority := pki.NewAuthority(t, "authority")
	alice, bob := authority.Issue("alice"), authority.Issue("bob")
	good := newProxy(members(t, "a")...)
	ca, crl := keep(good, authority.Public()), keep(good, authority.Revoke(bob))
	garbage := keep(good, "-----BEGIN CERTIFICATE-----\n")
	settings := secure(&good, port, authority)
	settings.ClientAuthentication, settings.ClientCA = "OPTIONAL", ca
	h := newInstance(t)
	type listener = *messages.Listener
	for name, c := range map[string]struct {
		change   func(listener)
		admitted []string
	}{
		"nothing else":  {func(listener) {}, []string{"nobody", "alice", "bob"}},
		"mandatory":     {func(l listener) { l.Settings.ClientAuthentication = "MANDATORY" }, []string{"alice", "bob"}},
		"revoked":       {func(l listener) { l.Settings.ClientCRL = crl }, []string{"nobody", "alice"}},
		"unusable CA":   {func(l listener) { l.Settings.ClientCA = garbage }, nil},
		"missing CRL":   {func(l listener) { l.Settings.ClientCRL = "missing" }, nil},
		"allowed range": {func(l listener) { l.AllowedCIDRs = []netip.Prefix{netip.PrefixFrom(vip, 32)} }, nil},
		"policy": {func(l listener) {
			l.Policies = []messages.Policy{policy("p", messages.Reject, rule("SSL_DN_FIELD", "EQUAL_TO", "CN", "alice"))}
		}, []string{"nobody", "bob"}},
	} {
		h.servePlanned(changed(t, good, func(p *messages.Proxy) {
			p.Listeners[1].Settings.TLS.Ciphers = "NONSENSE"
			c.change(&p.Listeners[1])
		}), haproxy.Plan{Proxy: good})
		var admitted []string
		for client, identity := range map[string]*pki.Identity{"nobody": nil, "alice": alice, "bob": bob} {
			if a, err := h.try(call{port: port, tls: trusting(authority, identity)}); err == nil && a.member != "" {
				admitted = append(admitted, client)
			}
		}
		assert.ElementsMatch(t, c.admitted, admitted, name)
	}
}

func TestEarlierFormOfAPoolTrustsNoMemberThatTheNewOneRefuses(t *testing.T) {
	t.Parallel()
	authority := pki.NewAuthority(t, "authority")
	good := newProxy(serve(t, "a", func(l net.Listener) net.Listener {
		return tls.NewListener(l, &tls.Config{Certificates: []tls.Certificate{authority.Issue("a").Certificate}})
	}, nil))
	good.Pools[0].Settings.Encrypted = true
	h := newInstance(t)
	for ca, outcome := range map[messages.SecretID]string{
		"": "200 a", keep(good, authority.Public()): "200 a", keep(good, pki.NewAuthority(t, "other").Public()): "503",
		"missing": "503",
	} {
		h.servePlanned(changed(t, good, func(p *messages.Proxy) {
			p.Pools[0].Settings.CA, p.Pools[0].Settings.TLS.Ciphers = ca, "NONSENSE"
		}), haproxy.Plan{Proxy: good})
		assert.Equal(t, outcome, h.get(call{}).outcome(), ca)
	}
}
