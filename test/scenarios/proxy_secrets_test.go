package scenarios

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/test/cloud"
)

func TestAKeyReachesItsAgentsAndNothingElse(t *testing.T) {
	s := withProxies(t, cloud.Settings{"DEFAULT.debug": "true"})
	lb := s.create(s.overTLS())
	bystander := s.fleet.Add("c")
	s.awaitLive("a", "b", "c")
	hasKey := func(agent *cloud.HostAgent) bool {
		text, err := json.Marshal(agent.Proxies())
		return err == nil && strings.Contains(string(text), privateKey)
	}
	assert.True(t, hasKey(s.a) && hasKey(s.b) && !hasKey(bystander))

	seen := []string{s.log.String()}
	for _, path := range []string{"/v1/actors", "/v1/actors/" + lb.ID, "/v1/explain/" + lb.ID, "/v1/agents", "/metrics"} {
		body, err := s.Send(http.MethodGet, path, nil)
		require.NoError(t, err)
		seen = append(seen, string(body))
	}
	require.NoError(t, filepath.WalkDir(s.StateDir, func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path)
		seen = append(seen, string(content))
		return err
	}))
	assert.NotContains(t, strings.Join(append(seen, fmt.Sprint(s.rows(lb))), ""), privateKey)

	s.stop()
	s.start()
	s.a.Reboot()
	s.until(func() bool { return hasKey(s.a) }, "a daemon that did not get the call does not fetch the key")
}

func TestACertificateThatTheCallOnlyNamesIsReadFromOctavia(t *testing.T) {
	s := withProxies(t, verifying)
	lb := s.create(s.overTLS())
	api := s.API
	api.Driver = func(method string, result any, args ...any) error {
		delete(args[1].(cloud.Fields), "default_tls_container_data")
		return s.Driver(method, result, args...)
	}

	s.finish(lb, api.Update(lb.Listeners[0].ID, cloud.Fields{
		"default_tls_container_ref": "second", "default_tls_container_data": cloud.Certificate{Certificate: "second"},
	}))

	proxy := s.a.Proxies()[0]
	assert.Contains(t, string(proxy.Secrets[proxy.Listeners[0].Settings.Certificate]), "second")
}

func TestADeletedSecretLeavesNothingPendingAndStopsNothing(t *testing.T) {
	s := withProxies(t, sweeping, impatient)
	lb := s.create(s.overTLS())
	before, member := s.listed(lb), lb.Pools[0].Members[0]
	s.Octavia.DeleteSecret("first")
	s.stop()
	s.start()

	s.finish(lb, s.Unattended().Update(member.ID, cloud.Fields{"weight": 9}))
	assert.Equal(t, messages.Failed, s.provisioning(member.ID), "nobody can tell what was asked for")
	s.finish(lb, s.Unattended().Delete(member.ID))
	assert.Zero(t, s.Octavia.Status(member.ID))
	assert.Equal(t, before, s.listed(lb))
	s.finish(lb, s.Failover(lb.ID))

	s.until(func() bool { return len(s.listed(lb)) == 2 && !slices.Contains(s.listed(lb), before[0]) }, "the old proxies do not hand the key on")
	assert.Equal(t, messages.Status{Provisioning: messages.Active, Operating: messages.Online}, s.Octavia.Status(lb.ID))
}

func TestADeletedSecretDoesNotKeepALoadBalancerFromBeingDisabled(t *testing.T) {
	s := withProxies(t, sweeping, impatient)
	lb := s.create(s.overTLS())
	s.Octavia.DeleteSecret("first")

	s.finish(lb, s.Unattended().Update(lb.ID, cloud.Fields{"admin_state_up": false}))

	assert.Empty(t, s.listed(lb))
	assert.Equal(t, messages.Status{Provisioning: messages.Active, Operating: messages.Offline}, s.Octavia.Status(lb.ID))
}

func TestADeletedSecretKeepsNoRequestOfOurOwnFromFinishing(t *testing.T) {
	s := withProxies(t, verifying)
	lb := s.create(s.overTLS())
	member := lb.Pools[0].Members[0]
	s.Octavia.DeleteSecret("first")
	// A status of unknown fate leaves the request to a comparison.
	loseStatusOnce := func() {
		var lost atomic.Bool
		s.Intercept(func(call cloud.Call, serve func()) error {
			records := call.Report()[messages.KindLoadBalancer]
			if len(records) > 0 && records[0].Provisioning != "" && !lost.Swap(true) {
				return cloud.ErrHangUp
			}
			serve()
			return nil
		})
	}

	loseStatusOnce()
	s.finish(lb, s.Update(member.ID, cloud.Fields{"weight": 9}))
	assert.Equal(t, messages.Active, s.provisioning(member.ID))
	assert.Equal(t, 9, s.a.Proxies()[0].Pools[0].Members[0].Weight)

	loseStatusOnce()
	s.finish(lb, s.Delete(lb.ID))
	assert.Equal(t, messages.Deleted, s.provisioning(lb.ID))
	assert.Zero(t, s.Octavia.Status(member.ID), "its quota would stay in use")
}
