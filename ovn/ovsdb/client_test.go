package ovsdb_test

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/ovn/ovsdb"
	"ovnlb/test/ovsdbtest"
)

const table = "Load_Balancer"

type row struct {
	name, protocol string
	ids            map[string]string
	fields         []string
}

type replica struct {
	sync.Mutex
	rows map[string]row
}

func (r *replica) Load(changes ovsdb.Changes) error {
	r.Lock()
	r.rows = map[string]row{}
	r.Unlock()
	return r.Update(changes)
}

func (r *replica) Update(changes ovsdb.Changes) error {
	r.Lock()
	defer r.Unlock()
	return changes(func(c *ovsdb.Change) {
		row := r.rows[c.UUID]
		for column := range c.Columns {
			switch column {
			case "name":
				row.name = c.String()
			case "protocol":
				row.protocol = c.String()
			case "external_ids":
				row.ids = c.PatchMap(row.ids)
			case "selection_fields":
				row.fields = c.PatchSet(row.fields)
			}
		}
		if r.rows[c.UUID] = row; c.Deleted {
			delete(r.rows, c.UUID)
		}
	})
}

func (r *replica) named(name string) (found row) {
	r.Lock()
	defer r.Unlock()
	for row := range maps.Values(r.rows) {
		if row.name == name {
			found = row
		}
	}
	return found
}

func configure(endpoints ...string) (ovsdb.Config, *replica) {
	r := &replica{}
	return ovsdb.Config{
		Database: ovsdbtest.Northbound, Endpoints: endpoints, Replica: r, Timeout: ovsdbtest.Patience,
		Tables: []ovsdb.Table{{Name: table, Columns: []string{"name", "protocol", "external_ids", "selection_fields", "vips"}, Optional: []string{"from_the_future"}}},
	}, r
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, ovsdbtest.Patience, 5*time.Millisecond)
}

func commit(t *testing.T, client *ovsdb.Client, operations ...ovsdb.Operation) {
	t.Helper()
	_, err := client.Transact(operations...)
	require.NoError(t, err)
}

func TestTheReplicaShowsATransactionWhenItReturns(t *testing.T) {
	t.Parallel()
	config, cache := configure("unix:/nowhere", ovsdbtest.Standalone(t, ovsdbtest.Northbound).Endpoint)
	client := ovsdbtest.Connect(t, config)
	const odd = "\"quoted\"\n\\ é 😀"
	commit(t, client, ovsdb.Insert(table, "", ovsdb.Row{
		"name": "a", "protocol": "tcp", "vips": ovsdb.Map{"unread": "column"},
		"external_ids": ovsdb.Map{"kept": odd, "changed": "1", "dropped": "x"}, "selection_fields": ovsdb.Set[string]{"ip_src", "ip_dst"},
	}))
	commit(t, client, ovsdb.Update(table, ovsdb.Equal("name", "a"), ovsdb.Row{
		"protocol": "udp", "external_ids": ovsdb.Map{"kept": odd, "changed": "2", odd: ""}, "selection_fields": ovsdb.Set[string]{"ip_src", "tp_src"},
	}))
	assert.Equal(t, row{"a", "udp", map[string]string{"kept": odd, "changed": "2", odd: ""}, []string{"ip_src", "tp_src"}}, cache.named("a"))
	commit(t, client, ovsdb.Update(table, ovsdb.Equal("name", "a"), ovsdb.Row{"protocol": ovsdb.Set[string]{}}))
	assert.Empty(t, cache.named("a").protocol)
	commit(t, client, ovsdb.Delete(table, ovsdb.Equal("name", "a")))
	assert.Zero(t, cache.named("a"))
}

func absent(name string) ovsdb.Operation {
	return ovsdb.Guard(table, ovsdb.Equal("name", name), []string{"_uuid"})
}

func TestEveryResultIsChecked(t *testing.T) {
	t.Parallel()
	config, cache := configure(ovsdbtest.Standalone(t, ovsdbtest.Northbound).Endpoint)
	client := ovsdbtest.Connect(t, config)
	commit(t, client, absent("a"), ovsdb.Insert(table, "", ovsdb.Row{"name": "a"}))

	_, err := client.Transact(ovsdb.Insert(table, "", ovsdb.Row{"name": "b"}), absent("a"))
	require.ErrorIs(t, err, ovsdb.ErrStale)
	_, err = client.Transact(ovsdb.Insert(table, "", ovsdb.Row{"name": "b", "health_check": ovsdb.UUID("11111111-1111-1111-1111-111111111111")}))
	require.ErrorIs(t, err, ovsdb.ErrStale, "a failure of the commit itself")
	_, err = client.Transact(ovsdb.Insert(table, "", ovsdb.Row{"name": "b", "protocol": "http"}))
	require.ErrorContains(t, err, "constraint violation")
	require.NotErrorIs(t, err, ovsdb.ErrStale)
	assert.Zero(t, cache.named("b"))
}

func TestJoinedTransactionsSucceedOrFailAlone(t *testing.T) {
	t.Parallel()
	config, cache := configure(ovsdbtest.Standalone(t, ovsdbtest.Northbound).Endpoint)
	batcher := ovsdb.NewBatcher(ovsdbtest.Connect(t, config))
	errs := make([]error, 200)
	var running sync.WaitGroup
	for i := range errs {
		name := fmt.Sprint(i / 2) // two compete for each
		running.Go(func() {
			errs[i] = batcher.Commit([]ovsdb.Operation{absent(name), ovsdb.Insert(table, "", ovsdb.Row{"name": name})})
		})
	}
	running.Wait()
	for i := 0; i < len(errs); i += 2 {
		require.NotEqual(t, errs[i] == nil, errs[i+1] == nil)
	}
	assert.Len(t, cache.rows, len(errs)/2)
}

func TestALostConnectionIsFollowedByAFullLoad(t *testing.T) {
	t.Parallel()
	server := ovsdbtest.Standalone(t, ovsdbtest.Northbound)
	config, cache := configure(server.Endpoint)
	client := ovsdbtest.Connect(t, config)
	commit(t, client, ovsdb.Insert(table, "", ovsdb.Row{"name": "before"}))
	server.Kill()
	eventually(t, func() bool { return !client.State().Connected })
	_, err := client.Transact(absent("x"))
	require.ErrorIs(t, err, ovsdb.ErrDisconnected)

	ovsdbtest.Run(t, "ovsdb-tool", "transact", server.File(), `["OVN_Northbound",{"op":"update","table":"Load_Balancer","where":[],"row":{"name":"after"}}]`)
	server.Start()
	eventually(t, func() bool { return client.State().Connected })
	assert.Zero(t, cache.named("before"))
	assert.NotZero(t, cache.named("after"))
}

func TestAFrozenServerIsNoticedByEcho(t *testing.T) {
	t.Parallel()
	server := ovsdbtest.Standalone(t, ovsdbtest.Northbound)
	config, _ := configure(server.Endpoint)
	config.ProbeInterval = 300 * time.Millisecond
	client := ovsdbtest.Connect(t, config)
	server.Freeze()
	_, err := client.Transact(absent("x"))
	require.ErrorContains(t, err, "no answer to an echo")
	server.Thaw()
	eventually(t, func() bool { _, err := client.Transact(absent("x")); return err == nil })
}

func TestTheLockPassesOn(t *testing.T) {
	t.Parallel()
	server := ovsdbtest.Standalone(t, ovsdbtest.Northbound)
	config, _ := configure(server.Endpoint)
	config.Lock = "turn"
	var second *ovsdb.Client
	t.Run("while the first holds it", func(first *testing.T) {
		assert.True(first, ovsdbtest.Connect(first, config).State().Locked)
		second = ovsdbtest.Connect(t, config)
		assert.False(first, second.State().Locked)
	})
	eventually(t, func() bool { return second.State().Locked })
}

func TestOnlyTheLeaderIsUsed(t *testing.T) {
	t.Parallel()
	cluster := ovsdbtest.NewCluster(t, ovsdbtest.Northbound)
	leader := cluster.Leader()
	for _, server := range cluster {
		if config, _ := configure(server.Endpoint); server != leader {
			_, err := ovsdb.Try(t.Context(), config)
			require.ErrorContains(t, err, "not the leader")
		}
	}
	config, cache := configure(cluster.Endpoints()...)
	client := ovsdbtest.Connect(t, config)
	commit(t, client, ovsdb.Insert(table, "", ovsdb.Row{"name": "a"}))
	leader.Kill()
	eventually(t, func() bool { state := client.State(); return state.Connected && state.Endpoint != leader.Endpoint })
	eventually(t, func() bool { return cache.named("a").name == "a" })
}

// steady is an election timer that a busy machine does not outlast.
const steady = "--election-timer=20000"

func TestANewLeaderSendsOnlyWhatWasMissed(t *testing.T) {
	t.Parallel()
	cluster := ovsdbtest.NewCluster(t, ovsdbtest.Northbound, steady)
	config, cache := configure(cluster.Endpoints()...)
	config.Lock = "turn"
	client := ovsdbtest.Connect(t, config)
	commit(t, client, ovsdb.Insert(table, "", ovsdb.Row{"name": "a"}))
	since := client.State().Since

	cluster.ChangeLeader()

	eventually(t, func() bool { state := client.State(); return state.Since.After(since) && state.Locked })
	assert.True(t, client.State().Resumed)
	assert.NotZero(t, cache.named("a"))
}

// torn is a replica that fails one update, after applying it.
type torn struct {
	*replica
	failed bool
}

func (r *torn) Update(changes ovsdb.Changes) error {
	err := r.replica.Update(changes)
	if !r.failed && r.named("a").fields != nil {
		r.failed, err = true, errors.New("torn")
	}
	return err
}

// A difference toggles, so one that was applied twice would be undone.
func TestAFailedUpdateIsFollowedByAFullLoad(t *testing.T) {
	t.Parallel()
	config, cache := configure(ovsdbtest.NewCluster(t, ovsdbtest.Northbound, steady).Endpoints()...)
	config.Replica = &torn{replica: cache}
	client := ovsdbtest.Connect(t, config)
	// A server keeps no history that is larger than its database.
	commit(t, client, slices.Repeat([]ovsdb.Operation{ovsdb.Insert(table, "", ovsdb.Row{"name": "ballast"})}, 100)...)
	commit(t, client, ovsdb.Insert(table, "", ovsdb.Row{"name": "a"}))
	since := client.State().Since

	_, _ = client.Transact(ovsdb.Update(table, ovsdb.Equal("name", "a"), ovsdb.Row{"selection_fields": "ip_src"}))

	eventually(t, func() bool { return client.State().Since.After(since) })
	assert.Equal(t, []string{"ip_src"}, cache.named("a").fields)
}

func TestAnUnfitServerIsNamed(t *testing.T) {
	t.Parallel()
	config, _ := configure(ovsdbtest.Standalone(t, ovsdbtest.Southbound).Endpoint)
	_, err := ovsdb.Try(t.Context(), config)
	require.ErrorContains(t, err, "does not serve OVN_Northbound")
	config.Database = ovsdbtest.Southbound
	_, err = ovsdb.Try(t.Context(), config)
	require.ErrorContains(t, err, "has no column Load_Balancer.selection_fields")
}

func TestTheServersEchoIsAnsweredOverTCP(t *testing.T) {
	t.Parallel()
	server := ovsdbtest.Standalone(t, ovsdbtest.Northbound, "--remote=db:OVN_Northbound,NB_Global,connections", "-vjsonrpc:file:dbg")
	ovsdbtest.Run(t, "ovn-nbctl", "--db="+server.Endpoint, "--inactivity-probe=1000", "set-connection", "ptcp:0:127.0.0.1")
	config, _ := configure("tcp:127.0.0.1:" + server.ChosenPort())
	ovsdbtest.Connect(t, config)
	server.AwaitLog(`tcp:127.0.0.1:\d+: received reply, result=\[\], id="echo"`)
}

func TestSSLTrustsTheCAAlone(t *testing.T) {
	t.Parallel()
	ours, theirs := ovsdbtest.NewCredentials(t), ovsdbtest.NewCredentials(t)
	config, cache := configure(ovsdbtest.Secure(t, ovsdbtest.Northbound, ours))
	config.Credentials = ours
	commit(t, ovsdbtest.Connect(t, config), ovsdb.Insert(table, "", ovsdb.Row{"name": "a"}))
	assert.NotZero(t, cache.named("a"))

	config.Credentials.CACert = theirs.CACert
	_, err := ovsdb.Try(t.Context(), config)
	require.ErrorContains(t, err, "unknown authority")
	config.Credentials.CACert = filepath.Join(t.TempDir(), "missing.pem")
	_, err = ovsdb.Try(t.Context(), config)
	require.ErrorContains(t, err, "missing.pem")
}

func TestARelayIsRefused(t *testing.T) {
	t.Parallel()
	source := ovsdbtest.Standalone(t, ovsdbtest.Northbound)
	relay := ovsdbtest.Relay(t, source)
	config, _ := configure(relay.Endpoint)

	_, err := ovsdb.Try(t.Context(), config)

	assert.ErrorContains(t, err, "it is a relay")
}

func TestAnIPv6AddressNeedsNoBrackets(t *testing.T) {
	t.Parallel()
	port := ovsdbtest.Standalone(t, ovsdbtest.Northbound, "--remote=ptcp:0:[::1]").ChosenPort()
	for _, host := range []string{"::1", "[::1]"} {
		config, _ := configure("tcp:" + host + ":" + port)
		assert.Contains(t, ovsdbtest.Connect(t, config).State().Endpoint, host)
	}
}

func TestALockIsYieldedOnlyToAClientThatWaitsForIt(t *testing.T) {
	t.Parallel()
	config, _ := configure(ovsdbtest.Standalone(t, ovsdbtest.Northbound).Endpoint)
	config.Lock, config.Replica = "lock", nil
	first := ovsdbtest.Connect(t, config)
	require.NoError(t, first.Yield())
	assert.True(t, first.State().Locked, "nobody else wants it")

	second := ovsdbtest.Connect(t, config)
	require.NoError(t, first.Yield())
	eventually(t, func() bool { return second.State().Locked })
	assert.False(t, first.State().Locked)
	require.NoError(t, second.Yield())
	assert.True(t, second.State().Locked, "the first no longer waits")

	require.NoError(t, first.Queue())
	require.NoError(t, second.Yield())
	eventually(t, func() bool { return first.State().Locked })
}

func TestAClusterThatWasRestoredFromCopiesIsAccepted(t *testing.T) {
	t.Parallel()
	cluster := ovsdbtest.NewCluster(t, ovsdbtest.Northbound)
	config, cache := configure(cluster.Endpoints()...)
	client := ovsdbtest.Connect(t, config)
	restore := cluster.Backup()
	for i := range 20 {
		commit(t, client, ovsdb.Insert(table, "", ovsdb.Row{"name": fmt.Sprint("lost", i)}))
	}

	restore()

	eventually(t, func() bool { return client.State().Connected && cache.named("lost0").name == "" })
}
