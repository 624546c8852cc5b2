package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/ovn/ovsdb"
	"ovnlb/test/cloud"
)

func TestWhatATicketHoldsLeadsToTheLoadBalancer(t *testing.T) {
	s := newSite(t, nil)
	s.serve()
	lb := s.web("Shop / 店?")
	floating, _ := s.Neutron.Associate(lb.PortID, s.router, s.public)
	six := s.Neutron.AddNetwork("fd00:6::/64")
	other := six.LoadBalancer()
	other.Name, other.Address = "..", "fd00:6::a"
	s.finish(other, s.CreateLoadBalancer(other))
	impostor := s.home.LoadBalancer()
	impostor.Name = lb.ID
	s.finish(impostor, s.CreateLoadBalancer(impostor))
	s.until(func() bool { return strings.Contains(s.succeed("status"), floating.Address) })
	member := s.servers[1].Address()

	for text, id := range map[string]string{
		lb.Name: lb.ID, strings.ToLower(lb.Name): lb.ID, lb.Address: lb.ID, " " + floating.Address + ":80\n": lb.ID,
		member: lb.ID, lb.ID: lb.ID, strings.ToUpper(lb.ID[:6]): lb.ID, lb.PortID: lb.ID, lb.Listeners[0].ID: lb.ID,
		"..": other.ID, "FD00:6:0::A": other.ID,
	} {
		for _, command := range []string{"status", "explain"} {
			output := s.succeed(command, text)
			assert.Regexp(t, `^load balancer .*\(`+id+`\)\n`, output, text)
			assert.Contains(t, output, "Project: "+cloud.Tenant+"\nProvisioning status: ACTIVE\n", text)
		}
	}
	assert.Equal(t, 1, strings.Count(s.succeed("explain", member+":8080"), "\nmember "))
	assert.Equal(t, 3, strings.Count(s.succeed("explain", lb.Listeners[0].ID), "\nmember "))
	_, status := s.run("explain", member+":81")
	assert.Equal(t, 1, status)
	assert.Regexp(t, fmt.Sprintf(`(?m)^%s .* ACTIVE +%s +%s$`, lb.ID, floating.Address, cloud.Tenant),
		s.succeed("status"))
}

func TestSeveralMatchesAreListedAndNoneIsPicked(t *testing.T) {
	s := newSite(t, nil)
	s.serve()
	first, second := s.web("shop\x1b[2J"), s.web("shop\x1b[2J")

	for _, text := range []string{first.Name, s.servers[0].Address()} {
		output, status := s.run("status", text)
		assert.Equal(t, 1, status)
		assert.Contains(t, output, "matches 2 load balancers")
		assert.Contains(t, output,
			fmt.Sprintf("%s  %q  project %s  VIP %s\n", first.ID, first.Name, cloud.Tenant, first.Address))
		assert.Contains(t, output, second.ID)
		assert.NotContains(t, output, "\x1b")
	}
}

func TestOctaviaNamesWhatTheRowsDoNot(t *testing.T) {
	s := newSite(t, cloud.Settings{"ovnlb.sweep_interval": "3600", "ovnlb.settle_time": "3600"})
	s.serve()
	leaving, inherited, stranded := s.web("leaving"), s.web("inherited"), s.home.LoadBalancer()
	stranded.Name = "stranded"
	require.NoError(t, s.Unattended().CreateLoadBalancer(stranded))
	row := s.Balancers(cloud.Named(inherited.ID))[0].ExternalIDs
	delete(row, "ovnlb:record")
	delete(row, "ovnlb:stamp")
	s.NB.Commit(ovsdb.Update("Load_Balancer", ovsdb.Equal("name", inherited.ID),
		ovsdb.Row{"external_ids": ovsdb.Map(row)}))
	s.Break(cloud.NeutronAPI, cloud.ErrHangUp)
	require.NoError(t, s.Delete(leaving.ID))

	for lb, state := range map[*cloud.LoadBalancer]string{
		leaving:   "PENDING_DELETE\nOVN rows: none",
		stranded:  "PENDING_CREATE\nOVN rows: none",
		inherited: "ACTIVE\nOVN rows: 1, written by ovn-octavia-provider",
	} {
		s.eventually(func(t *assert.CollectT) {
			output, _ := s.run("status", lb.Name)
			assert.Contains(t, output, "Provisioning status: "+state)
			assert.Regexp(t, fmt.Sprintf(`(?m)^%s +%s +%s .* %s +- +%s$`,
				lb.ID, lb.Name, lb.Address, strings.Fields(state)[0], cloud.Tenant), s.succeed("status"))
		})
	}
}

func TestWithoutOctaviasAPITheProvisioningStatusIsUnknown(t *testing.T) {
	s := newSite(t, nil)
	s.serve()
	s.web("shop")
	released := make(chan struct{})
	defer close(released)
	s.Intercept(func(call cloud.Call, serve func()) error {
		if call.Service == cloud.OctaviaAPI {
			<-released
		}
		serve()
		return nil
	})

	assert.Contains(t, s.succeed("status", "shop"), "Project: "+cloud.Tenant+"\nProvisioning status: unknown\n")
	assert.Regexp(t, `(?s)^Provisioning statuses are unknown.* shop .* unknown `, s.succeed("status"))
}
