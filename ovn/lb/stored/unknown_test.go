package stored_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	. "ovnlb/ovn/lb/internal/lbtest"
	"ovnlb/ovn/lb/proxies"
	"ovnlb/ovn/lb/stored"
)

const later = `"later":{"n":[9007199254740993]}`

// usingEveryKey returns a rig with an object of each kind that is stored as JSON.
func usingEveryKey() *Rig {
	tuned, elsewhere := Member("m1", "a", 11), Member("m2", "b", 11)
	tuned.Weight, tuned.MonitorPort, elsewhere.SubnetID = 3, 9000, "a"
	balancer := Monitored(tuned, elsewhere)
	balancer.Pools[0].Monitor.Check = messages.Check{Type: messages.MonitorHTTP}
	listener := &balancer.Listeners[0]
	listener.AllowedCIDRs, listener.Settings.Timeouts.ClientData = Filtered().Listeners[0].AllowedCIDRs, 5
	listener.Policies = []messages.Policy{{ID: "first"}, {ID: "second", Rules: []messages.Rule{{ID: "r"}}}}
	return Proxying(balancer)
}

// rewrite replaces some text in a key, and seals and stamps the row as a later release would.
func rewrite(t *testing.T, r *Rig, key, old, text string) {
	t.Helper()
	statuses := r.Stored().Health
	edit(r, func(keys map[string]string) {
		require.Contains(t, keys[key], old)
		seal := stored.Seal(keys)
		keys[key] = strings.Replace(keys[key], old, text, 1)
		keys["ovnlb:record"] = strings.Replace(keys["ovnlb:record"], seal, stored.Seal(keys), 1)
		keys[stored.KeyStamp] = stored.Stamp(messages.TCP, keys, statuses)
	})
	require.Equal(t, stored.Stamped, r.Stored().Origin)
}

// addField puts an unknown field after the first occurrence of some text.
func addField(t *testing.T, r *Rig, key, after string) {
	t.Helper()
	rewrite(t, r, key, after, after+later+",")
}

func TestAnUnknownFieldLastsAsLongAsItsObject(t *testing.T) {
	type change = func(*messages.LoadBalancer)
	var (
		noListener  = func(b *messages.LoadBalancer) { b.Listeners = nil }
		noPool      = func(b *messages.LoadBalancer) { b.Pools, b.Listeners[0].PoolID = nil, "" }
		noMembers   = func(b *messages.LoadBalancer) { b.Pools[0].Members = nil }
		newMonitor  = func(b *messages.LoadBalancer) { b.Pools[0].Monitor.ID = "another" }
		noMonitor   = func(b *messages.LoadBalancer) { b.Pools[0].Monitor = nil }
		noPolicy    = func(b *messages.LoadBalancer) { b.Listeners[0].Policies = b.Listeners[0].Policies[1:] }
		anotherRule = func(b *messages.LoadBalancer) { b.Listeners[0].Policies[0].Rules[0].ID = "another" }
	)
	for _, c := range []struct {
		key, after string
		// end is nil for a field that lasts as long as the row.
		end change
	}{
		{"ovnlb:record", `{`, nil},
		{"ovnlb:record", `"a":{`, nil},
		{"ovnlb:record", `"l":{`, noListener},
		{"ovnlb:record", `"p":{`, noPool},
		{"ovnlb:record", `"m1":{`, noMembers},
		{"ovnlb:record", `"monitor":{`, newMonitor},
		{"ovnlb:record", `"monitor":{"id":"hm",`, noMonitor},
		{"ovnlb:checks", `{`, nil},
		{"ovnlb:checks", `"hm":{`, newMonitor},
		{"ovnlb:checks", `"m1":{`, noMembers},
		{"ovnlb:settings", `{`, nil},
		{"ovnlb:settings", `"l":{`, noListener},
		{"ovnlb:settings", `"timeouts":{`, noListener},
		{"ovnlb:settings", `"id":"second",`, noPolicy},
		{"ovnlb:settings", `"id":"r",`, anotherRule},
		{"ovnlb:settings", `"p":{`, noPool},
		{"ovnlb:proxies", `{`, noListener},
		{"ovnlb:proxies", `"fronts":[{`, noListener},
		{"ovnlb:proxies", `"host":"y",`, noListener},
		{"ovnlb:proxies", `"id":"vm-a-14",`, noListener},
		{"ovnlb:proxies", `"revision":{`, noListener},
		{"ovnlb:found", `{`, nil},
		{"ovnlb:found", `"b":{`, noMembers},
	} {
		t.Run(c.key+" "+c.after, func(t *testing.T) {
			r := usingEveryKey()
			apply := func(edit change) string {
				wanted := r.Stored().Intent
				edit(&wanted.LoadBalancer)
				r.Converge(wanted)
				require.Equal(t, stored.Stamped, r.Stored().Origin)
				require.Empty(t, r.Wake().Describe())
				return r.Row().ExternalIDs[c.key]
			}
			addField(t, r, c.key, c.after)
			assert.Empty(t, r.Wake().Describe(), "two releases would undo each other's writes")

			// Objects that have the defaults are normally left out, and the policies change places.
			text := apply(func(b *messages.LoadBalancer) {
				listener, pool := &b.Listeners[0], &b.Pools[0]
				listener.AllowedCIDRs, listener.Settings.Timeouts = nil, messages.Timeouts{}
				listener.Policies[0], listener.Policies[1] = listener.Policies[1], listener.Policies[0]
				pool.Members[0].Weight, pool.Members[0].MonitorPort, pool.Monitor.Check = 1, 0, messages.Check{}
			})
			assert.Equal(t, 1, strings.Count(text, later), text)
			assert.Equal(t, Member("m1", "a", 11), r.Stored().Intent.Pools[0].Members[0])
			assert.Empty(t, r.Stored().Intent.Listeners[0].AllowedCIDRs)

			if c.end == nil {
				assert.Contains(t, apply(func(b *messages.LoadBalancer) { b.Listeners, b.Pools = nil, nil }), later)
			} else {
				assert.NotContains(t, apply(c.end), "later")
			}
		})
	}
}

func TestUnknownSettingsLeaveTheProxiesAsTheyAre(t *testing.T) {
	r := OverHTTP()
	require.True(t, proxies.DemandOf(r.Stored(), r.Cloud).Known)
	addField(t, r, "ovnlb:settings", `"l":{`)
	assert.False(t, proxies.DemandOf(r.Stored(), r.Cloud).Known)

	// The later release's digest covers its field. With our own, the proxies would seem to serve that field.
	rewrite(t, r, "ovnlb:proxies", r.Stored().Intent.ProxyDigest, "theirs")
	assert.Empty(t, r.Wake().Describe())
	r.Apply(MemberRequest(messages.Create, "p", Member("m3", "a", 12)))
	assert.NotEqual(t, "theirs", r.Stored().Intent.ProxyDigest)
	assert.False(t, proxies.DemandOf(r.Stored(), r.Cloud).Known)
}

func TestAFieldThatBreaksTheSealIsDamage(t *testing.T) {
	r := OverHTTP()
	sound := r.Stored().Intent
	edit(r, func(keys map[string]string) {
		keys["ovnlb:settings"] = strings.Replace(keys["ovnlb:settings"], "application", "applicaXion", 1)
	})
	r.Converge(sound)
	assert.NotContains(t, r.Row().ExternalIDs["ovnlb:settings"], "applicaXion")
	assert.True(t, proxies.DemandOf(r.Stored(), r.Cloud).Known)
}
