package ovn

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/stored"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/ovsdbtest"
)

type rig struct {
	*Databases
	t      *testing.T
	nb, sb *ovsdbtest.Server

	mu     sync.Mutex
	woken  []string
	reused []ReusedAddress
}

func newRig(t *testing.T) *rig {
	return (&rig{t: t, nb: ovsdbtest.Standalone(t, ovsdbtest.Northbound), sb: ovsdbtest.Standalone(t, ovsdbtest.Southbound)}).another()
}

// another loads a fresh cache of the same databases.
func (r *rig) another() *rig {
	fresh := connect(r.t, standalone(r.nb), standalone(r.sb))
	fresh.nb, fresh.sb = r.nb, r.sb
	return fresh
}

func connect(t *testing.T, nb, sb ovsdb.Config) *rig {
	fresh := &rig{Databases: New(nb, sb), t: t}
	go fresh.Run(t.Context(), func(notice Notice) {
		fresh.mu.Lock()
		defer fresh.mu.Unlock()
		fresh.reused = append(fresh.reused, notice.Reused...)
		for _, wake := range notice.Wakes {
			fresh.woken = append(fresh.woken, wake.LoadBalancerID)
		}
	})
	require.Eventually(t, func() bool {
		return fresh.Status().Northbound.Connected && fresh.Status().Southbound.Connected
	}, ovsdbtest.Patience, time.Millisecond)
	return fresh
}

func (r *rig) nbctl(format string, arguments ...any) {
	ovsdbtest.Run(r.t, "ovn-nbctl", strings.Fields("--db="+r.nb.Endpoint+" -- "+fmt.Sprintf(format, arguments...))...)
	require.NoError(r.t, r.Refresh())
}

func (r *rig) takeWoken() (ids []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ids, r.woken = r.woken, nil
	slices.Sort(ids)
	return slices.Compact(ids)
}

func address(network, host int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, 0, byte(network), byte(host)})
}

// sample is a monitored, filtered load balancer with its VIP and its member on network n.
func sample(n int) intent.Intent {
	name := func(prefix string) string { return fmt.Sprint(prefix, n) }
	return intent.Intent{
		LoadBalancer: messages.LoadBalancer{
			ID: name("lb"), VIPs: []messages.VIP{{Address: address(n, 100), PortID: name("vip"), SubnetID: name("s")}},
			Listeners: []messages.Listener{{
				ID: name("l"), Protocol: messages.TCP, Port: 80, PoolID: name("p"), AllowedCIDRs: []netip.Prefix{netip.MustParsePrefix("128.0.0.0/1")},
			}},
			Pools: []messages.Pool{{
				ID: name("p"), Protocol: messages.TCP, Algorithm: messages.SourceIPPort, Monitor: &messages.Monitor{ID: name("hm")},
				Members: []messages.Member{{ID: name("m"), Address: address(n, 11), Port: 80, SubnetID: name("s"), Weight: 1}},
			}},
		},
		Subnets: map[string]messages.Subnet{name("s"): {NetworkID: name("n"), Prefix: netip.PrefixFrom(address(n, 0), 24)}},
	}
}

func (r *rig) plan(intent intent.Intent) (plan lb.Plan) {
	r.Read(func(view View) {
		state := view.State(intent.ID)
		plan = lb.Diff(state, lb.Render(state, view.Stored(intent.ID), intent, observed.World{Facts: view, Judge: true}))
	})
	return plan
}

// anyChange is something that Neutron or an operator might do around network n.
func anyChange(dice *rand.Rand) string {
	const sw = " --may-exist ls-add neutron-n# -- "
	port := func(name, host, ids string) string {
		return sw + "--may-exist lsp-add neutron-n# " + name + " -- set Logical_Switch_Port " + name +
			` addresses="fa:16:3e:00:00:01\u002010.0.#.` + host + `" external_ids:"neutron:network_name"=neutron-n# ` + ids
	}
	changes := []string{
		port("vm#", "11", "enabled=true"), port("vm#", "11", "enabled=false"), port("vm#", "12", ""), "--if-exists lsp-del vm#",
		port("vm#", "11", `addresses=unknown external_ids:"neutron:cidrs"="10.0.#.11/24"`), `--if-exists set Logical_Switch_Port vm# external_ids:"neutron:cidrs"="10.0.#.12/24"`,
		port("vip#", "100", `external_ids:"neutron:port_fip"=203.0.113.1#`), `--if-exists remove Logical_Switch_Port vip# external_ids "neutron:port_fip"`,
		port("probe#", "2", `external_ids:"neutron:port_name"=ovn-lb-hm-s# external_ids:"neutron:device_owner"="ovn-lb-hm:distributed"`),
		port("probe#", "3", `external_ids:"neutron:port_name"=ovn-lb-hm-s# external_ids:"neutron:device_owner"="ovn-lb-hm:distributed"`),
		sw + "--may-exist lsp-add neutron-n# provnet# -- lsp-set-type provnet# localnet", "--if-exists lsp-del provnet#",
		"--may-exist lr-add neutron-r@ -- --may-exist lrp-add neutron-r@ lrp-r@n# fa:16:3e:00:00:02 10.0.#.1/24 -- " +
			`set Logical_Router_Port lrp-r@n# external_ids:"neutron:network_name"=neutron-n#`,
		port("r@n#", "1", `type=router external_ids:"neutron:device_owner"="network:router_gateway"`), "--if-exists lsp-del r@n#",
		"--if-exists lrp-del lrp-r@n#", "--if-exists lr-del neutron-r@", "--if-exists ls-del neutron-n#",
		sw + "acl-del neutron-n#", sw + "clear Logical_Switch neutron-n# load_balancer", "--if-exists clear Load_Balancer lb# vips health_check",
	}
	if dice.IntN(3) == 0 {
		changes = changes[12:13] // routers are worth having often
	}
	return strings.NewReplacer("#", fmt.Sprint(dice.IntN(3)), "@", fmt.Sprint(dice.IntN(2))).Replace(changes[dice.IntN(len(changes))])
}

// A missed wake-up would leave a load balancer wrong, and a wrongly patched cache would too.
func TestEveryChangeThatMattersIsAWakeUp(t *testing.T) {
	t.Parallel()
	r, dice, repairs := newRig(t), rand.New(rand.NewPCG(1, 1)), 0
	for n := range 3 {
		require.NoError(t, r.Commit(r.plan(sample(n))))
	}
	for step := range 250 {
		r.takeWoken()
		change := anyChange(dice)
		r.nbctl("%s", change)
		woken := r.takeWoken()
		for n := range 3 {
			if plan := r.plan(sample(n)); !plan.Empty() {
				require.Contains(t, woken, sample(n).ID, "%s\n%s", change, strings.Join(plan.Describe(), "\n"))
				require.NoError(t, r.Commit(plan))
				repairs++
			}
		}
		for n := 0; n < 3 && step%25 == 24; n++ {
			require.Empty(t, r.another().plan(sample(n)).Describe(), "a fresh cache disagrees")
		}
	}
	assert.Greater(t, repairs, 100)
}

func TestAPlanHoldsOnlyForTheRowsThatItRead(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	creation := r.plan(sample(0))
	require.NoError(t, r.Commit(creation))
	require.ErrorIs(t, r.Commit(creation), ovsdb.ErrStale, "a second row of that name")

	disabled := sample(0)
	disabled.Disabled = true
	change, nothing := r.plan(disabled), r.plan(sample(0))
	r.nbctl("set Load_Balancer lb0 external_ids:someone=else")
	require.ErrorIs(t, r.Commit(change), ovsdb.ErrStale)
	require.ErrorIs(t, r.Commit(nothing), ovsdb.ErrStale, "an empty plan proves that the cache was current")
	require.NoError(t, r.Commit(r.plan(disabled)))
}

func TestTwoDaemonsDoNotBothPutBackAnAuxiliaryRow(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.Commit(r.plan(sample(1))))
	plan := r.plan(sample(1))
	plan.Auxiliary = []lb.RowChange{{New: stored.Row{Role: "probe-tcp"}}}

	require.NoError(t, r.Commit(plan))

	assert.ErrorIs(t, r.Commit(plan), ovsdb.ErrStale)
}

func TestACrashInDecodingDamagesOneLoadBalancer(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Databases.mu.Lock()
	r.north.decode = func(id string, rows []stored.Row) stored.Stored {
		if id == "lb0" {
			panic("a bug")
		}
		return stored.Decode(id, rows)
	}
	r.Databases.mu.Unlock()

	for n := range 2 {
		require.NoError(t, r.Commit(r.plan(sample(n))))
	}

	r.Read(func(view View) {
		assert.ErrorContains(t, view.Stored("lb0").Problem, "a bug")
		assert.Equal(t, stored.Altered, view.Stored("lb0").Origin)
		assert.Equal(t, stored.Stamped, view.Stored("lb1").Origin)
	})
	assert.Equal(t, []string{"lb0", "lb1"}, r.takeWoken())
}

func TestRowsOfOthersAreNotOurs(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.nbctl("lb-add pf-floatingip-5b812a1b-9d68-4d49-b94c-d9a4004ba8bf-tcp 203.0.113.5:22 10.0.0.5:22 -- lb-add handmade 10.0.0.6:80 10.0.0.7:80")
	r.Read(func(view View) { assert.Empty(t, view.LoadBalancerIDs()) })
	assert.Empty(t, r.takeWoken())
}

// Newer schemas give Service_Monitor a type, and rows that are not about load balancers.
func TestANewerSouthboundSchema(t *testing.T) {
	dir := t.TempDir()
	for _, database := range []string{ovsdbtest.Northbound, ovsdbtest.Southbound} {
		schema, err := os.ReadFile(ovsdbtest.Schema(database))
		require.NoError(t, err)
		text := string(schema)
		if !strings.Contains(text, `"network-function"`) {
			text = strings.Replace(text, `"src_mac":`, `"type": {"type": {"key": "string", "min": 0, "max": 1}}, "src_mac":`, 1)
		}
		require.NoError(t, os.WriteFile(filepath.Join(dir, filepath.Base(ovsdbtest.Schema(database))), []byte(text), 0o600))
	}
	t.Setenv("OVN_SCHEMA_DIR", dir)
	r := newRig(t)
	for port, kind := range map[int]string{1: "load-balancer", 2: "network-function"} {
		_, err := r.Databases.sb.Transact(ovsdb.Insert("Service_Monitor", "", ovsdb.Row{
			"logical_port": "vm", "ip": "10.0.0.11", "port": port, "protocol": "tcp", "status": "offline", "type": kind,
		}))
		require.NoError(t, err)
	}
	r.Read(func(view View) {
		status := func(port uint16) messages.Operating {
			return view.Probe(observed.Backend{PortID: "vm", Endpoint: netip.AddrPortFrom(address(0, 11), port), Protocol: messages.TCP}).Status
		}
		assert.Equal(t, messages.Down, status(1))
		assert.Empty(t, status(2))
	})
}
