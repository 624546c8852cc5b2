package haproxy_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"ovnlb/host/haproxy"
	"ovnlb/messages"
	"ovnlb/test/pki"
)

// update changes the running worker, and reports false if that would take a reload.
func (h *instance) update(proxy messages.Proxy, up map[string]bool) bool {
	h.t.Helper()
	config, err := haproxy.Render(proxy, limits)
	require.NoError(h.t, err)
	commands, after, possible := haproxy.Update(h.config, config, h.residue, up)
	if possible {
		read := func(id messages.SecretID) (string, error) { return string(proxy.Secrets[id]), nil }
		require.NoError(h.t, h.client.Run(context.Background(), h.worker, commands, read))
		h.config, h.residue = config, after
	}
	return possible
}

// Hashing shows every member's place and weight, so the two agree on each client only if they have the same servers.
func TestAnUpdatedWorkerChoosesLikeANewOne(t *testing.T) {
	all := members(t, "a", "b", "c", "d", "e")
	rapid.Check(t, func(t *rapid.T) {
		proxy := newProxy()
		proxy.Pools[0].Algorithm = messages.SourceIP
		updated := start(t, proxy)
		for range 6 {
			proxy.Pools[0].Members = nil
			for _, member := range all {
				member.Weight, member.Disabled = rapid.SampledFrom([]int{0, 1, 3, 200}).Draw(t, "weight"), rapid.Bool().Draw(t, "disabled")
				proxy.Pools[0].Members = append(proxy.Pools[0].Members, member)
			}
			require.True(t, updated.update(proxy, nil))
		}
		proxy.Ports = newProxy().Ports
		fresh := start(t, proxy)
		for range 40 {
			client := call{from: netip.AddrPortFrom(loopback(), 0)}
			require.Equal(t, fresh.get(client).member, updated.get(client).member)
		}
	})
}

func TestARemovedMemberFinishesItsRequests(t *testing.T) {
	arrived, release := make(chan bool), make(chan bool)
	slow := serve(t, "slow", nil, func(http.ResponseWriter, *http.Request) { arrived <- true; <-release })
	proxy := newProxy(slow)
	h, answered := start(t, proxy), make(chan string)
	go func() { answered <- h.get(call{}).member }()
	<-arrived
	proxy.Pools[0].Members = members(t, "next")
	require.True(t, h.update(proxy, nil))
	assert.Equal(t, map[string]int{"next": 4}, h.spread(call{}, 4))

	remove := func() error {
		return h.client.Run(t.Context(), h.worker, []haproxy.Command{haproxy.Delete(h.residue.Removed[0].Key)}, nil)
	}
	require.Error(t, remove())
	close(release)
	assert.Equal(t, "slow", <-answered)
	eventually(t, func(t *assert.CollectT) { assert.NoError(t, remove()) })
}

func TestAnAddedMemberIsCheckedBeforeItServes(t *testing.T) {
	var healthy atomic.Bool
	late := serve(t, "late", nil, func(w http.ResponseWriter, _ *http.Request) {
		if !healthy.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	proxy := newProxy(members(t, "first")...)
	proxy.Pools[0].Monitor = &messages.Monitor{ID: "monitor", Interval: 1, Timeout: 5, Rise: 1, Fall: 1, Check: messages.Check{Type: messages.MonitorHTTP}}
	h := start(t, proxy)
	proxy.Pools[0].Members = append(proxy.Pools[0].Members, late)
	require.True(t, h.update(proxy, map[string]bool{"first": true, "late": false}))
	assert.Equal(t, map[string]int{"first": 4}, h.spread(call{}, 4))
	h.awaitCheck("late", messages.ProbeFailing, "HTTP 503")
	healthy.Store(true)
	h.awaitCheck("late", messages.ProbePassing, "HTTP 200")
	assert.Equal(t, map[string]int{"first": 2, "late": 2}, h.spread(call{}, 4))

	proxy.Pools[0].Members[1].Backup = true
	assert.False(t, h.update(proxy, nil), "a server cannot become a backup")
}

func TestCertificatesAreReplacedInTheRunningWorker(t *testing.T) {
	proxy := newProxy(members(t, "a")...)
	authority := pki.NewAuthority(t, "authority")
	serial := map[messages.SecretID]string{}
	issue := func(name string) messages.SecretID {
		issued := authority.Issue(name)
		id := keep(proxy, issued.Bundle())
		serial[id] = fmt.Sprint(issued.Leaf.SerialNumber)
		return id
	}
	settings := &proxy.Listeners[0].Settings
	settings.Application, settings.Certificate = messages.TerminatedHTTPS, issue("default.example")
	byName := map[string]messages.SecretID{"a.example": issue("a.example"), "b.example": issue("b.example")}
	list := func() { settings.SNI = slices.Sorted(maps.Values(byName)) }
	list()
	h := start(t, proxy)
	shown := func(name string) string {
		conn, err := h.dial(call{tls: &tls.Config{ServerName: name, InsecureSkipVerify: true}})
		require.NoError(t, err)
		defer conn.Close()
		require.NoError(t, conn.(*tls.Conn).Handshake())
		return fmt.Sprint(conn.(*tls.Conn).ConnectionState().PeerCertificates[0].SerialNumber)
	}
	for _, name := range []string{"a.example", "default.example", "b.example", "a.example"} {
		if name == "default.example" {
			settings.Certificate = issue(name)
		} else {
			byName[name] = issue(name)
		}
		list()
		require.True(t, h.update(proxy, nil))
		assert.Equal(t, serial[settings.Certificate], shown("unknown.example"))
		for name, id := range byName {
			assert.Equal(t, serial[id], shown(name), name)
		}
	}

	second := proxy.Listeners[0]
	second.ID, second.Port = "second", webPort+1
	proxy.Listeners = append(proxy.Listeners, second)
	h.load(proxy, nil)
	proxy.Listeners[1].Settings.Certificate = issue("default.example")
	assert.False(t, h.update(proxy, nil), "the first listener must keep the certificate that they share")
}

func TestALimitIsSplitOnlyIntoLargeShares(t *testing.T) {
	proxy := newProxy()
	h := start(t, proxy)
	for _, c := range []struct{ limit, inService, share int }{{2, 2, 2}, {99, 3, 99}, {0, 2, 100}, {1500, 2, 750}, {1500, 1, 1500}, {1500, 4, 500}} {
		proxy.Listeners[0].Settings.ConnectionLimit, proxy.InService = c.limit, c.inService
		if !h.update(proxy, nil) {
			h.load(proxy, nil)
		}
		stats, err := h.client.Stats(t.Context(), h.worker, false)
		require.NoError(t, err)
		assert.EqualValues(t, c.share, stats.Listeners["web"].Limit, "%+v", c)
	}
}
