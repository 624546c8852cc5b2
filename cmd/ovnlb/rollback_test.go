package main

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/test/cloud"
)

func TestPrepareRollback(t *testing.T) {
	s := newSite(t, nil)
	daemon := s.serve()
	lb := s.web("shop")
	plain := s.Balancers()[0].VIPs
	hasAuxiliaryRow := func() bool { return len(s.Balancers()) > 1 }
	s.SetUp(s.servers[0], false)
	s.until(hasAuxiliaryRow)

	assert.NotContains(t, s.succeed("prepare-rollback", "--wait=1m"), "deleted")
	s.finish(lb, s.Update(lb.ID, cloud.Fields{"name": "renamed"}))
	require.False(t, hasAuxiliaryRow())
	assert.Equal(t, plain, s.Balancers()[0].VIPs)

	assert.NotContains(t, s.succeed("prepare-rollback"), "differently")
	s.finish(lb, s.Update(lb.Pools[0].Members[1].ID, cloud.Fields{"weight": 0}))
	assert.Contains(t, s.succeed("prepare-rollback"), lb.ID+" renamed: weights")

	findings, _ := s.run("doctor")
	assert.Contains(t, findings, "prepare-rollback --cancel")

	s.succeed("prepare-rollback", "--cancel")
	s.until(hasAuxiliaryRow)

	daemon.Stop(syscall.SIGTERM)
	assert.Contains(t, s.succeed("prepare-rollback", "--wait=0"), "deleted ovnlb-"+lb.ID)
	assert.False(t, hasAuxiliaryRow())
}
