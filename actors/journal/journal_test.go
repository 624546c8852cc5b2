package journal

import (
	"errors"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"ovnlb/messages"
)

func reopen(t *testing.T, dir string) Backlog {
	j, backlog, err := Open(dir)
	require.NoError(t, err)
	require.NoError(t, j.Close())
	return backlog
}

func failover(id string) messages.Operation {
	return messages.FailoverOperation{Header: messages.Header{Verb: messages.Failover, LoadBalancerID: id}}
}

// fill leaves a journal with the odd ones of 100 requests.
func fill(t *testing.T, dir string) {
	j, backlog, err := Open(dir)
	require.NoError(t, err)
	require.True(t, backlog.Lost)
	var writers sync.WaitGroup
	for i := range 100 {
		writers.Go(func() {
			entry, err := j.Append(failover(strconv.Itoa(i)))
			if assert.NoError(t, err); i%2 == 0 {
				j.Remove(entry.Sequence)
				j.Unflag(strconv.Itoa(i))
			}
		})
	}
	writers.Wait()
	require.NoError(t, j.Close())
}

func TestWhatIsNotRemovedComesBack(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "made", "for", "it")
	fill(t, dir)
	j, backlog, err := Open(dir)
	require.NoError(t, err)
	defer j.Close()
	assert.False(t, backlog.Lost)
	require.Len(t, backlog.Entries, 50)
	var owners []string
	for _, entry := range backlog.Entries {
		owners = append(owners, entry.Operation.Head().LoadBalancerID)
	}
	assert.ElementsMatch(t, owners, backlog.Flagged)
	next, err := j.Append(failover("next"))
	require.NoError(t, err)
	assert.Greater(t, next.Sequence, backlog.Entries[49].Sequence)

	_, _, err = Open(dir)
	assert.ErrorIs(t, err, ErrInUse)
}

func TestADamagedFileIsSetAside(t *testing.T) {
	pageSize := os.Getpagesize()
	for name, damage := range map[string]func([]byte) []byte{
		"text":      func([]byte) []byte { return []byte("not a database") },
		"truncated": func(file []byte) []byte { return file[:2*pageSize] },
		"half page": func(file []byte) []byte { return file[:pageSize/2] },
		"zeroed":    func(file []byte) []byte { return append(file[:2*pageSize], make([]byte, len(file)-2*pageSize)...) },
		"scrambled": func(file []byte) []byte {
			_, _ = rand.NewChaCha8([32]byte{}).Read(file[2*pageSize:])
			return file
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			fill(t, dir)
			file, err := os.ReadFile(filepath.Join(dir, FileName))
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(filepath.Join(dir, FileName), damage(file), 0o600))
			backlog := reopen(t, dir)
			assert.Error(t, backlog.Damage)
			assert.True(t, backlog.Lost)
			assert.Empty(t, backlog.Entries)
			kept, _ := filepath.Glob(filepath.Join(dir, "*.damaged-*"))
			assert.Len(t, kept, 1)
			assert.False(t, reopen(t, dir).Lost)
		})
	}
}

// bbolt marks the page that lists the free ones with this flag, and counts them at offset 10.
const freeListFlag = 0x10

func TestNoFlippedBitInTheFreeListStopsAStartOrAWrite(t *testing.T) {
	whole := t.TempDir()
	fill(t, whole)
	file, err := os.ReadFile(filepath.Join(whole, FileName))
	require.NoError(t, err)
	flips := 0
	for page := 0; page < len(file); page += os.Getpagesize() {
		for offset := 10; file[page+8] == freeListFlag && offset < 24; offset++ {
			flips++
			dir, damaged := t.TempDir(), slices.Clone(file)
			damaged[page+offset] ^= 0x10
			require.NoError(t, os.WriteFile(filepath.Join(dir, FileName), damaged, 0o600))

			j, backlog, err := Open(dir)

			require.NoError(t, err, "byte %d", page+offset)
			assert.Len(t, backlog.Entries, 50)
			_, err = j.Append(failover("next"))
			require.NoError(t, errors.Join(err, j.Close()))
		}
	}
	assert.NotZero(t, flips)
}

func TestGenerationsAreKeptForAMonth(t *testing.T) {
	dir, recent := t.TempDir(), time.Now().UnixMilli()
	for _, generations := range []map[string]int64{{"recent": recent, "old": time.Now().AddDate(0, 0, -31).UnixMilli()}, {"next": recent}} {
		j, _, err := Open(dir)
		require.NoError(t, err)
		for id, generation := range generations {
			j.Remember(id, generation)
		}
		require.NoError(t, j.Close())
	}
	j, _, err := Open(dir)
	require.NoError(t, err)
	defer j.Close()

	assert.Equal(t, recent, j.Generation("recent"))
	assert.Zero(t, j.Generation("old"))
}

// written makes a journal from its bytes, without the code under test.
func written(t *testing.T, buckets map[string]map[string]string) (dir string) {
	dir = t.TempDir()
	db, err := bbolt.Open(filepath.Join(dir, "journal.db"), 0o600, nil)
	require.NoError(t, err)
	defer db.Close()
	require.NoError(t, db.Update(func(tx *bbolt.Tx) error {
		for name, pairs := range buckets {
			bucket, err := tx.CreateBucket([]byte(name))
			require.NoError(t, err)
			for key, value := range pairs {
				require.NoError(t, bucket.Put([]byte(key), []byte(value)))
			}
		}
		return nil
	}))
	return dir
}

// Every later release must open this as it is.
func TestFormat1Opens(t *testing.T) {
	backlog := reopen(t, written(t, map[string]map[string]string{
		"meta":  {"version": "1"},
		"flags": {"lb": "\x01"},
		"requests": {"\x00\x00\x00\x00\x00\x00\x00\x07": `{"accepted":"2026-12-25T08:00:00Z","request":{"verb":"create",
			"target":{"kind":"loadbalancers","id":"lb"},"load_balancer_id":"lb","load_balancer":{"id":"lb","name":"web","disabled":true,
			"vips":[{"address":"10.0.0.1","port_id":"vip","subnet_id":"s"}],
			"listeners":[{"id":"l","protocol":"udp","port":53,"pool_id":"p","allowed_cidrs":["10.1.0.0/16"]}],
			"pools":[{"id":"p","protocol":"udp","algorithm":"SOURCE_IP","persistence":360,
			"members":[{"id":"m","address":"fd00::1","spelling":"FD00::1","port":54,"subnet_id":"s6","weight":2,"backup":true}],
			"monitor":{"id":"hm","interval":5,"timeout":3,"rise":2,"fall":4}}]}}}`},
	}))
	require.Len(t, backlog.Entries, 1)
	assert.Equal(t, []string{"lb"}, backlog.Flagged)
	assert.EqualValues(t, 7, backlog.Entries[0].Sequence)
	assert.EqualValues(t, 1798185600, backlog.Entries[0].Accepted.Unix())
	assert.Equal(t, messages.LoadBalancerOperation{
		Header: messages.Header{Verb: messages.Create, Target: messages.Object{Kind: messages.KindLoadBalancer, ID: "lb"}, LoadBalancerID: "lb"},
		LoadBalancer: messages.LoadBalancer{
			ID: "lb", Name: "web", Disabled: true,
			VIPs: []messages.VIP{{Address: netip.MustParseAddr("10.0.0.1"), PortID: "vip", SubnetID: "s"}},
			Listeners: []messages.Listener{{
				ID: "l", Protocol: messages.UDP, Port: 53, PoolID: "p", AllowedCIDRs: []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")},
			}},
			Pools: []messages.Pool{{
				ID: "p", Protocol: messages.UDP, Algorithm: messages.SourceIP, Persistence: 360,
				Members: []messages.Member{{
					ID: "m", Address: netip.MustParseAddr("fd00::1"), Spelling: "FD00::1", Port: 54, SubnetID: "s6", Weight: 2, Backup: true,
				}},
				Monitor: &messages.Monitor{ID: "hm", Interval: 5, Timeout: 3, Rise: 2, Fall: 4},
			}},
		},
	}, backlog.Entries[0].Operation)
}

func TestEveryKindOfOperationComesBackWhole(t *testing.T) {
	head := func(verb messages.Verb, kind messages.Kind) messages.Header {
		return messages.Header{Verb: verb, Target: messages.Object{Kind: kind, ID: "id"}, LoadBalancerID: "lb", PoolID: "p"}
	}
	update, member := head(messages.Update, messages.KindMember), messages.Member{ID: "id", Address: netip.MustParseAddr("10.0.0.2")}
	update.Changes = []messages.Field{messages.FieldWeight}
	operations := []messages.Operation{
		messages.ListenerOperation{Header: head(messages.Delete, messages.KindListener), Listener: messages.Listener{ID: "id", Port: 80}},
		messages.PoolOperation{Header: head(messages.Create, messages.KindPool), Pool: messages.Pool{ID: "id"}, ListenerID: "l"},
		messages.MemberOperation{Header: update, Member: member},
		messages.BatchOperation{Header: head(messages.ReplaceMembers, messages.KindPool), Members: []messages.Member{member}},
		messages.BatchOperation{Header: head(messages.ReplaceMembers, messages.KindPool)},
		messages.MonitorOperation{Header: head(messages.Create, messages.KindMonitor), Monitor: messages.Monitor{ID: "id", Rise: 2}},
		failover("lb"),
	}
	dir := t.TempDir()
	j, _, err := Open(dir)
	require.NoError(t, err)
	for _, operation := range operations {
		_, err := j.Append(operation)
		require.NoError(t, err)
	}
	require.NoError(t, j.Close())

	entries := reopen(t, dir).Entries

	require.Len(t, entries, len(operations))
	for i, entry := range entries {
		assert.Equal(t, operations[i], entry.Operation)
	}
}

func TestANewerFormatIsLeftAlone(t *testing.T) {
	dir := written(t, map[string]map[string]string{"meta": {"version": "2"}})
	_, _, err := Open(dir)
	require.ErrorContains(t, err, "written by a newer ovnlb")
	assert.FileExists(t, filepath.Join(dir, FileName))
}
