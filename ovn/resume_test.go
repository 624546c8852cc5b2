package ovn

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/ovsdbtest"
)

// detour is a cluster that a client reaches through links to its sockets, which can be taken away.
type detour struct {
	t       *testing.T
	cluster ovsdbtest.Cluster
	dir     string
}

func newDetour(t *testing.T, database string) detour {
	// A busy machine must not bring about elections of its own.
	d := detour{t, ovsdbtest.NewCluster(t, database, "--election-timer=20000"), filepath.Join(ovsdbtest.Dir(t), "links")}
	require.NoError(t, os.Mkdir(d.dir, 0o700))
	for i, server := range d.cluster {
		require.NoError(t, os.Symlink(strings.TrimPrefix(server.Endpoint, "unix:"), filepath.Join(d.dir, fmt.Sprint(i))))
	}
	return d
}

func (d detour) config() ovsdb.Config {
	config := ovsdb.Config{Timeout: ovsdbtest.Patience}
	for i := range d.cluster {
		config.Endpoints = append(config.Endpoints, "unix:"+filepath.Join(d.dir, fmt.Sprint(i)))
	}
	return config
}

func (d detour) direct() ovsdb.Config {
	return ovsdb.Config{Timeout: ovsdbtest.Patience, Endpoints: d.cluster.Endpoints()}
}

// ctl runs ovn-nbctl or ovn-sbctl.
func (d detour) ctl(program, command string) string {
	database := "--db=" + strings.Join(d.cluster.Endpoints(), ",")
	return ovsdbtest.Run(d.t, program, append([]string{database, "--"}, strings.Fields(command)...)...)
}

// miss changes the leader, and keeps the client away while something happens. It returns the client's next state.
func (d detour) miss(client *ovsdb.Client, happen func()) ovsdb.State {
	require.NoError(d.t, os.Rename(d.dir, d.dir+".away"))
	d.cluster.ChangeLeader()
	require.Eventually(d.t, func() bool { return !client.State().Connected }, ovsdbtest.Patience, time.Millisecond)
	happen()
	require.NoError(d.t, os.Rename(d.dir+".away", d.dir))
	require.Eventually(d.t, func() bool { return client.State().Connected }, ovsdbtest.Patience, time.Millisecond)
	return client.State()
}

func standalone(server *ovsdbtest.Server) ovsdb.Config {
	return ovsdb.Config{Endpoints: []string{server.Endpoint}, Timeout: ovsdbtest.Patience}
}

// everything is what a cache answers about the networks that anyChange touches.
func (r *rig) everything() map[string]any {
	answers := map[string]any{}
	r.Read(func(view View) {
		answers["load balancers"] = slices.Sorted(slices.Values(view.LoadBalancerIDs()))
		answers["sizes"] = []int{len(view.north.rows), len(view.north.checks), len(view.north.ports), len(view.north.acls)}
		for n := range 3 {
			name := func(prefix string) string { return fmt.Sprint(prefix, n) }
			note := func(question string, answer ...any) { answers[name(question)] = answer }
			state, interfaces, routed := view.State(name("lb")), view.Interfaces(name("n")), view.RouterPorts(name("neutron-r"))
			rows, err := json.Marshal(state.Rows, json.Deterministic(true)) // in which nil and empty maps are alike
			require.NoError(r.t, err)
			note("rows of lb", string(rows), view.Stored(name("lb")))
			note("other rows of lb", unordered(state.Filters), state.Sets, state.Auxiliary)
			note("router ports on n", unordered(interfaces))
			note("ports of r", unordered(routed))
			note("switch of n", fmt.Sprint(view.Switch(name("n"))))
			note("source in s", fmt.Sprint(view.ProbeSource(name("s"), sample(n).Subnets[name("s")])))
			for _, host := range []int{1, 2, 3, 11, 12, 100} {
				note(fmt.Sprint("port ", host, " on n"), fmt.Sprint(view.PortAt(name("n"), address(n, host))))
			}
			note("users of vm", view.UsersOf(observed.Backend{
				PortID: name("vm"), Endpoint: netip.AddrPortFrom(address(n, 11), 80), Protocol: messages.TCP,
			}))
		}
	})
	return answers
}

func unordered[T any](items []T) (texts []string) {
	for _, item := range items {
		texts = append(texts, fmt.Sprint(item))
	}
	slices.Sort(texts)
	return texts
}

func TestAResumedCacheEqualsAFreshOne(t *testing.T) {
	t.Parallel()
	nb, sb := newDetour(t, ovsdbtest.Northbound), standalone(ovsdbtest.Standalone(t, ovsdbtest.Southbound))
	r, writer, dice := connect(t, nb.config(), sb), connect(t, nb.direct(), sb), rand.New(rand.NewPCG(2, 2))
	// A server keeps no history that is larger than its database.
	var ballast []ovsdb.Operation
	for i := range 2000 {
		ballast = append(ballast, ovsdb.Insert("DNS", "", ovsdb.Row{"records": ovsdb.Map{fmt.Sprint(i): "x", "y": "z"}}))
	}
	_, err := r.Databases.nb.Transact(ballast...)
	require.NoError(t, err)
	nb.ctl("ovn-nbctl", "lb-add handmade 10.9.0.1:80 10.9.0.2:80")
	require.NoError(t, r.Refresh())

	for round := range 8 {
		before := r.everything()
		state := nb.miss(r.Databases.nb, func() {
			for range 12 {
				nb.ctl("ovn-nbctl", anyChange(dice))
			}
			require.Eventually(t, func() bool { return writer.Refresh() == nil }, ovsdbtest.Patience, time.Millisecond)
			for n := range 3 {
				require.NoError(t, writer.Commit(writer.plan(sample(n))))
			}
		})
		require.True(t, state.Resumed, "round %d", round)
		require.NotEqual(t, before, r.everything())
		require.Equal(t, connect(t, nb.direct(), sb).everything(), r.everything(), "round %d", round)
	}

	state := nb.miss(r.Databases.nb, func() {
		nb.ctl("ovn-nbctl", "lb-del lb0")
		require.Eventually(t, func() bool { return writer.Refresh() == nil }, ovsdbtest.Patience, time.Millisecond)
		for range 101 {
			_, err := writer.Databases.nb.Transact(ballast[0])
			require.NoError(t, err)
		}
	})
	assert.False(t, state.Resumed, "the history is too short")
	assert.Equal(t, connect(t, nb.direct(), sb).everything(), r.everything())
}

func TestAnOutageOfSouthboundDoesNotCountAgainstAHost(t *testing.T) {
	t.Parallel()
	sb := newDetour(t, ovsdbtest.Southbound)
	for _, name := range []string{"quick", "slow"} {
		sb.ctl("ovn-sbctl", "chassis-add "+name+" geneve 192.0.2."+fmt.Sprint(len(name)))
		sb.ctl("ovn-sbctl", "create Chassis_Private name="+name+" chassis="+sb.ctl("ovn-sbctl", "get Chassis "+name+" _uuid"))
	}
	sb.ctl("ovn-sbctl", "set SB_Global . nb_cfg=1 -- set Chassis_Private quick nb_cfg=1")
	r := connect(t, standalone(ovsdbtest.Standalone(t, ovsdbtest.Northbound)), sb.config())

	var returned time.Duration
	state := sb.miss(r.Databases.sb, func() {
		sb.ctl("ovn-sbctl", "set SB_Global . nb_cfg=2 -- set Chassis_Private quick nb_cfg=2")
		returned = uptime()
	})

	require.True(t, state.Resumed)
	var lateSince time.Duration
	r.Read(func(view View) {
		for _, row := range view.south.rows {
			lateSince = max(lateSince, row.lateSince)
		}
	})
	assert.Greater(t, lateSince, returned)
}
