package haproxy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/host/haproxy"
	"ovnlb/messages"
)

// checker stands in for an HAProxy that refuses the first line with a certain word, and counts its runs.
type checker struct {
	program, word, complaint string
	runs                     int
}

func (c *checker) plan(t *testing.T, wanted messages.Proxy, previous haproxy.Plan) haproxy.Plan {
	c.runs = 0
	plan, err := haproxy.MakePlan(wanted, previous, haproxy.Environment{Program: c.program, Check: c.check})
	require.NoError(t, err)
	return plan
}

func (c *checker) check(config haproxy.Config) error {
	c.runs++
	before, _, found := strings.Cut(config.Text, c.word)
	if !found {
		return nil
	}
	line := strings.Count(before, "\n") + 1
	return haproxy.Refusal(fmt.Sprintf("[ALERT] (1) : config : parsing [haproxy.cfg:%d] : %s\n", line, c.complaint))
}

func withBadRules(count int) messages.Proxy {
	proxy := newProxy()
	for i := range count {
		proxy.Listeners[0].Policies = append(proxy.Listeners[0].Policies,
			policy(fmt.Sprint("p", i), messages.Reject, rule("PATH", "REGEX", "", "BAD")))
	}
	return proxy
}

func TestRefusedObjectsAreNotCheckedAgain(t *testing.T) {
	c, proxy := &checker{word: "BAD", complaint: "bad regex"}, withBadRules(200)
	first := c.plan(t, proxy, haproxy.Plan{})
	require.Equal(t, 201, c.runs)

	proxy.Pools[0].Members = []messages.Member{{ID: "m", Address: loopback(), Port: 80, Weight: 1}}
	second := c.plan(t, proxy, first)

	assert.Equal(t, 1, c.runs)
	assert.Len(t, second.Proxy.Pools[0].Members, 1)
	assert.Equal(t, first.Proxy.Listeners, second.Proxy.Listeners)
	assert.Equal(t, first.Rejected, second.Rejected)
}

func TestRefusalIsForgottenWhenItsCauseMayBeGone(t *testing.T) {
	for name, c := range map[string]struct {
		complaint string
		change    func(*checker, *messages.Proxy)
	}{
		"the rule changes": {"bad regex", func(_ *checker, p *messages.Proxy) {
			p.Listeners[0].Policies[0].Rules[0].Value = "good"
		}},
		"HAProxy changes":              {"bad regex", func(c *checker, _ *messages.Proxy) { c.program, c.word = "new", "WORSE" }},
		"the host was short of memory": {"out of memory", func(c *checker, _ *messages.Proxy) { c.word = "WORSE" }},
	} {
		t.Run(name, func(t *testing.T) {
			check, proxy := &checker{word: "BAD", complaint: c.complaint}, withBadRules(1)
			first := check.plan(t, proxy, haproxy.Plan{})
			require.NotEmpty(t, first.Rejected)
			c.change(check, &proxy)
			assert.Equal(t, haproxy.Plan{Proxy: check.plan(t, proxy, haproxy.Plan{}).Proxy}, check.plan(t, proxy, first))
		})
	}
}
