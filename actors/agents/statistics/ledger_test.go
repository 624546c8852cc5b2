package statistics

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"ovnlb/messages"
)

// Daemons take over from each other, reports and receipts get lost, and hosts reboot. Octavia's value
// must never fall, and must end up exact when no receipt was lost.
func TestStatisticsNeverFall(t *testing.T) {
	for seed := range uint64(300) {
		dice, lossy := rand.New(rand.NewPCG(seed, 0)), seed%2 == 1
		live := map[string]bool{"host": true}
		meters := []messages.Traffic{{ProxyID: "x", ListenerID: "l", Epoch: "0"}, {ProxyID: "y", ListenerID: "l", Epoch: "0"}}
		var octavia messages.Statistics
		var carried uint64
		l := newLedger()
		flush := func() {
			for _, meter := range meters {
				l.note("host", meter)
			}
			l.prune(true)
			e, due := l.due(live)["l"]
			if !due {
				return
			}
			if _, known := l.sent["l"]; !known {
				l.sent["l"] = octavia
			}
			next := l.next("l", e)
			require.GreaterOrEqual(t, next.Connections, octavia.Connections, "seed %d", seed)
			if octavia = next; lossy && dice.IntN(3) == 0 {
				return // The reply is lost.
			}
			for _, receipt := range l.markSent("l", e)["host"] {
				for i := range meters {
					if meters[i].ProxyID == receipt.ProxyID && meters[i].Epoch == receipt.Epoch && (!lossy || dice.IntN(2) == 0) {
						meters[i].Counted = receipt.Total
					}
				}
			}
		}
		for range 40 {
			switch meter := &meters[dice.IntN(len(meters))]; dice.IntN(5) {
			case 0:
				l = newLedger()
			case 1:
				flush()
				*meter = messages.Traffic{ProxyID: meter.ProxyID, ListenerID: "l", Epoch: meter.Epoch + "0"}
			case 2:
				flush()
			default:
				meter.Total.Connections += 3
				carried += 3
			}
		}
		flush()
		if !lossy {
			require.Equal(t, carried, octavia.Connections, "seed %d", seed)
		}
	}
}

func TestAListenerThatReturnsCountsFromZero(t *testing.T) {
	l := newLedger()
	carried := func(connections uint64) {
		l.note("a", messages.Traffic{ProxyID: "x", ListenerID: "l", Epoch: "0", Total: messages.Counters{Connections: connections}})
		l.markSent("l", l.due(nil)["l"])
	}
	carried(10)
	l.note("a", messages.Traffic{ProxyID: "x", ListenerID: "l"})

	carried(3)
	carried(12)

	require.EqualValues(t, 22, l.sent["l"].Connections)
}

func TestOnlyProxiesOnLiveHostsHaveConnections(t *testing.T) {
	l, both := newLedger(), map[string]bool{"a": true, "b": true}
	l.note("a", messages.Traffic{ProxyID: "x", ListenerID: "l", Epoch: "0", Active: 2})
	l.note("b", messages.Traffic{ProxyID: "y", ListenerID: "l", Epoch: "0", Active: 5})
	require.EqualValues(t, 2, l.due(map[string]bool{"a": true})["l"].active)
	require.EqualValues(t, 7, l.due(both)["l"].active)
	l.markSent("l", l.due(both)["l"])

	l.note("a", messages.Traffic{ProxyID: "x", ListenerID: "l"})
	l.note("b", messages.Traffic{ProxyID: "y", ListenerID: "l"})
	l.prune(true)

	gone, due := l.due(both)["l"]
	require.True(t, due, "Octavia would show seven connections for ever")
	require.Zero(t, gone.active)
	l.markSent("l", gone)
	l.prune(true)
	require.Equal(t, newLedger(), l)
}

func TestAnAmphorasPartIsNeverTakenForOurs(t *testing.T) {
	live, moved := map[string]bool{"host": true}, messages.Migration{From: "amphora", Phase: messages.Moved}
	l := newLedger() // It is that of a daemon which has just started.
	l.note("host", messages.Traffic{ProxyID: "x", ListenerID: "l", Epoch: "0", Total: messages.Counters{Connections: 7}, Counted: messages.Counters{Connections: 5}})

	require.True(t, l.follow("l", moved))
	require.Equal(t, uint64(7), l.next("l", l.due(live)["l"]).Connections)

	moved.Phase = messages.Finishing
	require.False(t, l.follow("l", moved), "the two parts are being merged")
	require.True(t, l.follow("l", messages.Migration{}))
	require.NotContains(t, l.sent, "l", "the merged sum must be read from Octavia")
}
