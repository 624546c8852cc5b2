package main

import (
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/test/cloud"
)

// internal matches URLs, loopback addresses, paths, sections and the names of our options.
const internal = `://|127\.0\.0\.1|(^|\s)/\w|\.sock|\[\w+\]|password|auth_url|max_pending|state_dir|Keystone`

func TestTenantsAreToldWhatToDoAndNothingInternal(t *testing.T) {
	create := func(s *site) error { return s.CreateLoadBalancer(s.home.LoadBalancer()) }
	broken := func(service cloud.Service, err error, request func(*site) error) func(*site) error {
		return func(s *site) error {
			s.Break(service, err)
			return request(s)
		}
	}
	batch := func(s *site) error { return s.Driver("member_batch_update", nil, cloud.NewID(), []any{}) }
	const later = "Try again in a few minutes"
	for name, c := range map[string]struct {
		settings       cloud.Settings
		request        func(*site) error
		advice, detail string
	}{
		"wrong password": {cloud.Settings{"neutron.password": "wrong"}, create, later, "[neutron] password"},
		"wrong region":   {cloud.Settings{"neutron.region_name": "Atlantis"}, create, later, "[neutron] region_name"},
		"Keystone down":  {nil, broken(cloud.Keystone, cloud.ErrHangUp, create), later, "http://127.0.0.1"},
		"Neutron down":   {nil, broken(cloud.NeutronAPI, cloud.ErrHangUp, create), later, "http://127.0.0.1"},
		"token refused": {nil, broken(cloud.NeutronAPI, cloud.HTTPError(http.StatusUnauthorized), create), later,
			"listing ports"},
		"no get socket": {cloud.Settings{"driver_agent.get_socket_path": "/nowhere/get.sock"}, batch, later,
			"/nowhere/get.sock"},
		"unknown pool": {nil, batch, "Check that it still exists", "among Octavia's pools"},
		"overload": {cloud.Settings{"ovnlb.max_pending_requests": "1"}, broken(cloud.StatusSocket, cloud.ErrHangUp,
			func(s *site) error { return errors.Join(create(s), create(s)) }), later, "max_pending_requests"},
		"taken address": {nil, func(s *site) error {
			lb := s.home.LoadBalancer()
			lb.Address = s.servers[0].Address()
			return s.CreateLoadBalancer(lb)
		}, "Neutron refused the request: ", "creating port"},
		"not offered": {nil, func(s *site) error {
			return s.Update(s.web("shop").Pools[0].ID, cloud.Fields{"lb_algorithm": "LEAST_CONNECTIONS"})
		}, "use ROUND_ROBIN, SOURCE_IP_PORT or SOURCE_IP", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, c.settings)
			s.serve()

			refusal, refused := errors.AsType[*cloud.Refusal](c.request(s))

			require.True(t, refused)
			assert.NotRegexp(t, internal, refusal.Message)
			assert.Contains(t, refusal.Message, c.advice)
			assert.Contains(t, refusal.Detail, c.detail)
		})
	}
}
