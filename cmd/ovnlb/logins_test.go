package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/test/cloud"
)

func TestAWrongPasswordCostsKeystoneSixLoginsAMinuteAtMost(t *testing.T) {
	s := newSite(t, cloud.Settings{
		"neutron.password": "wrong", "service_auth.password": "wrong", "ovnlb.sweep_interval": "0.05",
	})
	started := time.Now()
	s.serve()

	for range 40 {
		require.Error(t, s.CreateLoadBalancer(s.home.LoadBalancer()))
		_, err := s.Sync(nil)
		require.Error(t, err)
	}

	minutes := 1 + int(time.Since(started).Minutes())
	assert.LessOrEqual(t, s.Calls(cloud.Keystone), 6*minutes)
}
