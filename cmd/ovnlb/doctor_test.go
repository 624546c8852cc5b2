package main

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/ovn/ovsdb"
	"ovnlb/test/cloud"
	"ovnlb/test/ovsdbtest"
)

// installOctavia makes a virtual environment in which these packages provide the driver "ovn".
func (s *site) installOctavia(packages ...string) {
	dir := s.t.TempDir()
	ovsdbtest.Run(s.t, "python3", "-m", "venv", "--without-pip", dir)
	s.write(filepath.Join(dir, "bin/octavia-driver-agent"), "#!"+dir+"/bin/python3\n")
	for _, name := range packages {
		metadata := filepath.Join(dir, name+"-1.dist-info")
		s.write(filepath.Join(metadata, "METADATA"), "Name: "+name+"\n")
		s.write(filepath.Join(metadata, "entry_points.txt"),
			"[octavia.api.drivers]\novn = "+name+".driver:OvnProviderDriver\n")
	}
	s.environment = append(s.environment, "PATH="+dir+"/bin", "PYTHONPATH="+dir)
}

func (s *site) write(path, text string) {
	require.NoError(s.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(s.t, os.WriteFile(path, []byte(text), 0o755))
}

func TestDoctorPassesAWorkingHost(t *testing.T) {
	s := newSite(t, cloud.Settings{"driver_agent.enabled_provider_agents": "ovn"})
	s.installOctavia("ovnlb_driver")
	s.serve()
	for line := range strings.Lines(s.succeed("doctor")) {
		assert.Regexp(t, "^ok ", line)
	}
}

func TestDoctorNamesTheOptionThatVLANsNeed(t *testing.T) {
	s := newSite(t, cloud.Settings{"driver_agent.enabled_provider_agents": "ovn"})
	s.installOctavia("ovnlb_driver")
	s.serve()
	warns := func() bool { return strings.Contains(s.succeed("doctor"), "use_ct_inv_match=false") }
	vlan := s.Neutron.AddProviderNetwork("10.9.0.0/24")
	s.Neutron.AddRouter(vlan)
	assert.False(t, warns())

	require.NoError(t, s.CreateLoadBalancer(vlan.LoadBalancer()))
	s.until(warns)

	s.NB.Commit(ovsdb.Mutate("NB_Global", ovsdb.Condition{"options", "includes", ovsdb.Map{}},
		ovsdb.Mutation{"options", "insert", ovsdb.Map{"use_ct_inv_match": "false"}}))
	s.until(func() bool { return !warns() })
}

func TestDoctorNamesTheCause(t *testing.T) {
	set := func(option, value string) func(*site) {
		return func(s *site) { s.Configure(cloud.Settings{option: value}) }
	}
	withTLS := func(s *site, change func(cloud.Settings)) {
		own := ovsdbtest.NewCredentials(s.t)
		settings := cloud.Settings{
			"ovn.ovn_nb_connection":  ovsdbtest.Secure(s.t, ovsdbtest.Northbound, own),
			"ovn.ovn_nb_private_key": own.PrivateKey, "ovn.ovn_nb_certificate": own.Certificate,
			"ovn.ovn_nb_ca_cert": own.CACert,
		}
		change(settings)
		s.Configure(settings)
	}
	for name, c := range map[string]struct {
		breakIt       func(*site)
		cause, remedy string
	}{
		"not a number": {set("ovnlb.settle_time", "soon"), `octavia.conf:\d+.*"soon"`, "correct that"},
		"stopped database": {
			func(s *site) { s.SB.Servers[0].Kill() }, "Southbound database: .*connection refused",
			"[ovn] ovn_sb_connection",
		},
		"swapped databases": {
			func(s *site) { set("ovn.ovn_nb_connection", s.SB.Servers[0].Endpoint)(s) },
			"does not serve OVN_Northbound", "[ovn] ovn_nb_connection",
		},
		"old schema": {
			func(s *site) {
				schema := filepath.Join(s.t.TempDir(), "schema")
				s.write(schema, `{"name": "OVN_Southbound", "version": "2.0.0",
					"tables": {"SB_Global": {"columns": {"nb_cfg": {"type": "integer"}}}}}`)
				ovsdbtest.Run(s.t, "ovsdb-client", "convert", s.SB.Servers[0].Endpoint, schema)
			},
			"schema 2.0.0 has no column Service_Monitor.*23.03 or later", "[ovn] ovn_sb_connection",
		},
		"missing certificate": {
			func(s *site) { withTLS(s, func(o cloud.Settings) { o["ovn.ovn_nb_certificate"] += ".gone" }) },
			"cert.pem.gone: no such file", "[ovn] ovn_nb_certificate",
		},
		"key of another certificate": {
			func(s *site) {
				withTLS(s,
					func(o cloud.Settings) { o["ovn.ovn_nb_private_key"] = ovsdbtest.NewCredentials(s.t).PrivateKey })
			},
			"private key does not match", "[ovn] ovn_nb_private_key",
		},
		"wrong authority": {
			func(s *site) {
				withTLS(s, func(o cloud.Settings) { o["ovn.ovn_nb_ca_cert"] = ovsdbtest.NewCredentials(s.t).CACert })
			},
			"signed by unknown authority", "[ovn] ovn_nb_ca_cert",
		},
		"wrong password": {set("neutron.password", "wrong"), "Keystone, for Neutron: .*401", "[neutron]"},
		"wrong region": {set("service_auth.region_name", "Atlantis"), "Keystone, for Octavia's API: .*Atlantis",
			"[service_auth]"},
		"Neutron down": {
			func(s *site) { s.Break(cloud.NeutronAPI, cloud.HTTPError(http.StatusServiceUnavailable)) },
			"Neutron: .*503", "[neutron] endpoint_override",
		},
		"rights to one project": {
			func(s *site) { s.Octavia.ShowOneProject(true) }, "Octavia's API: .*access denied",
			"give the user of [service_auth] the admin role",
		},
		"no rights in Neutron": {
			func(s *site) { s.Neutron.ShowOneProject(true) }, "Neutron: .*cannot see other projects' subnets",
			"give the user of [neutron] the admin role",
		},
		"another region's Octavia": {
			func(s *site) {
				daemon, lb := s.serve(), s.Neutron.AddNetwork("10.9.0.0/24").LoadBalancer()
				require.NoError(s.t, s.CreateLoadBalancer(lb))
				daemon.Stop(syscall.SIGTERM)
				set("service_auth.region_name", "Elsewhere")(s)
			},
			"another Octavia's", "[service_auth] region_name",
		},
		"no driver agent": {
			func(s *site) { set("driver_agent.get_socket_path", s.Socket+".gone")(s) },
			"get socket: .*no such file", "[driver_agent] get_socket_path",
		},
		"state directory is a file": {
			func(s *site) { s.write(s.StateDir, "") }, "is not a directory", "[ovnlb] state_dir",
		},
		"incumbent still installed": {
			func(s *site) { s.installOctavia("ovnlb_driver", "ovn_octavia_provider") },
			"ovn-octavia-provider is still installed", "uninstall it",
		},
		"shim not installed": {func(s *site) { s.installOctavia() }, "ovnlb-driver is not installed", "install it"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, nil)
			s.installOctavia("ovnlb_driver")
			c.breakIt(s)

			report, status := s.run("doctor")

			assert.Equal(t, 1, status)
			require.Equal(t, 1, strings.Count(report, "FAIL"), report)
			_, failure, _ := strings.Cut(report, "FAIL")
			lines := strings.Split(failure, "\n")
			assert.Regexp(t, c.cause, lines[0])
			assert.Contains(t, lines[1], c.remedy)
		})
	}
}

func TestDoctorBelievesNeutronRatherThanTheRoles(t *testing.T) {
	s := newSite(t, nil)
	s.installOctavia("ovnlb_driver")
	s.Intercept(func(call cloud.Call, serve func()) error {
		if strings.HasPrefix(call.URL, "/v2.0/ports?") { // By now the token has been given the role admin.
			s.Neutron.ShowOneProject(true)
		}
		serve()
		return nil
	})

	assert.Contains(t, s.succeed("doctor"), "warn  Neutron: it shows none of the router ports that OVN has")
}

func TestDoctorReadsTheEnabledDrivers(t *testing.T) {
	s := newSite(t, nil)
	s.installOctavia("ovnlb_driver")
	for drivers, enabled := range map[string]bool{
		"ovn:OVN": true, "amphora:The amphora, ovn : 'OVN, the native one'": true,
		"amphora:Unlike ovn": false, "myovn:OVN": false, "": false,
	} {
		s.Configure(cloud.Settings{"api_settings.enabled_provider_drivers": drivers})
		assert.Equal(t, !enabled, strings.Contains(s.succeed("doctor"), "ovn is not an enabled provider driver"),
			drivers)
	}
}
