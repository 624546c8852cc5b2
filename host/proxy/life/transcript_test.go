package life

import (
	"flag"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"ovnlb/host/haproxy"
	"ovnlb/host/haproxy/master"
	"ovnlb/messages"
)

var rewrite = flag.Bool("update", false, "rewrite the transcripts in testdata")

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// story lets a machine run a model of a host, and writes down what it does. A step is left out if it has only
// effects that recur all the time, such as polls, unless everything is asked for.
type story struct {
	t *testing.T
	*host
	config Config
	m      *Machine
	now    time.Time
	// coming has the events that are on their way, in the order of their times.
	coming []arrival
	timer  time.Time
	slots  int

	text              strings.Builder
	everything, muted bool
	// effects has all since the last sentence, and state is what was last reported.
	effects []Effect
	state   messages.ProxyState
	ordered messages.Proxy
}

type arrival struct {
	at    time.Time
	event Event
}

var limits = haproxy.Limits{Connections: 100, MostConnections: 100, MemoryMiB: 800, CPUs: 1}

func untranscribed(t *testing.T) *story {
	s := &story{t: t, host: newHost(), config: Config{ProxyID: "proxy", Host: "host", Limits: limits}, now: epoch, ordered: basicProxy()}
	s.m = New(s.config)
	return s
}

// transcribe compares the story with the file in testdata that has the test's name.
func transcribe(t *testing.T) *story {
	s := untranscribed(t)
	t.Cleanup(func() {
		file := filepath.Join("testdata", strings.TrimPrefix(t.Name(), "Test")+".txt")
		if *rewrite {
			require.NoError(t, os.WriteFile(file, []byte(s.text.String()), 0o644))
		}
		want, err := os.ReadFile(file)
		require.NoError(t, err)
		require.Equal(t, string(want), s.text.String(), "if the change is meant, run go test -update")
	})
	return s
}

func basicProxy() messages.Proxy {
	address := netip.MustParseAddr
	return messages.Proxy{
		ID: "proxy", HealthPort: 1025, PeerPort: 1026, PeerKey: "00ff",
		Ports: []messages.ProxyPort{
			{ID: "front", Address: netip.MustParsePrefix("10.0.0.2/24"), Gateway: address(gateway), VIP: address("10.0.0.9")},
			{ID: "back", Address: netip.MustParsePrefix("10.0.1.2/24")},
		},
		Listeners: []messages.Listener{{ID: "web", Port: 80, PoolID: "pool", Settings: messages.ListenerSettings{
			Application: messages.HTTP,
		}}},
		Pools: []messages.Pool{{
			ID: "pool", Protocol: messages.TCP, Algorithm: messages.RoundRobin,
			Settings: messages.PoolSettings{Application: messages.HTTP},
			Members:  []messages.Member{{ID: "member", Address: address(memberAddress), Port: 80}},
		}},
	}
}

const gateway, memberAddress = "10.0.0.1", "10.0.1.5"

// change orders the next revision, which has another timeout and so needs a reload.
func (s *story) change(edits ...func(*messages.Proxy)) {
	s.ordered.DefaultTimeouts.ClientData++
	s.reweigh(edits...)
}

// reweigh orders the next revision, in which the first member has another weight.
func (s *story) reweigh(edits ...func(*messages.Proxy)) {
	p := &s.ordered
	p.Ports, p.Listeners, p.Pools = slices.Clone(p.Ports), slices.Clone(p.Listeners), slices.Clone(p.Pools)
	p.Pools[0].Members = slices.Clone(p.Pools[0].Members)
	p.Pools[0].Members[0].Weight++
	p.Revision.Digest = fmt.Sprint("r", p.Pools[0].Members[0].Weight)
	for _, edit := range edits {
		edit(p)
	}
	s.repeatOrder()
}

func (s *story) repeatOrder() { s.send(Ordered{Proxy: new(s.ordered)}) }

// serving begins a story with a proxy that has been up for a while.
func (s *story) serving(edits ...func(*messages.Proxy)) *story {
	s.muted = true
	s.change(edits...)
	s.wait(15 * time.Second)
	s.muted = false
	s.requireServes("r1")
	return s
}

func (s *story) requireServes(revision string) {
	s.t.Helper()
	require.True(s.t, s.state.Up && s.state.Revision.Digest == revision, "%+v\n%s", s.state, s.text.String())
}

// restartAgent gives the host a new machine, which has no order from a daemon.
func (s *story) restartAgent() {
	s.m, s.coming, s.timer, s.slots = New(s.config), nil, time.Time{}, 0
	s.send(Ordered{})
}

func (s *story) crashHAProxy() {
	s.running = nil
	s.send(Exited{Output: "segmentation fault"})
}

// carry sets the current worker's counters.
func (s *story) carry(connections, active uint64) {
	s.current().listeners["web"] = master.Listener{Counters: messages.Counters{Connections: connections}, Active: active}
}

func (s *story) say(sentence string) {
	fmt.Fprintf(&s.text, "\n# %s\n", sentence)
	s.effects = nil
}

func (s *story) send(event Event) {
	s.step(event)
	s.wait(0)
}

// wait lets time pass, and delivers each event and each tick when it is due.
func (s *story) wait(d time.Duration) {
	end := s.now.Add(d)
	for steps := 0; ; steps++ {
		require.Less(s.t, steps, 100_000, "the machine never comes to rest")
		switch arrives := len(s.coming) > 0 && !s.coming[0].at.After(end); {
		case arrives && (s.timer.IsZero() || !s.coming[0].at.After(s.timer)):
			next := s.coming[0]
			s.now, s.coming = next.at, s.coming[1:]
			s.step(next.event)
		case !s.timer.IsZero() && !s.timer.After(end):
			s.now, s.timer = s.timer, time.Time{}
			s.step(Tick{})
		default:
			s.now = end
			return
		}
	}
}

func (s *story) step(event Event) {
	var lines []string
	for _, effect := range s.m.Step(s.now, event) {
		s.effects = append(s.effects, effect)
		if s.everything || !routine(effect) {
			lines = append(lines, fmt.Sprintf("%13s %s\n", "->", describe(reflect.ValueOf(effect))))
		}
		s.carryOut(effect)
	}
	_, isOrder := event.(Ordered)
	if !s.muted && (s.everything || isOrder || len(lines) > 0) {
		fmt.Fprintf(&s.text, "%9s  %s\n%s", s.now.Sub(epoch).Round(time.Millisecond),
			describe(reflect.ValueOf(event)), strings.Join(lines, ""))
	}
	if s.reap() {
		s.running = nil
		s.schedule(Exited{}, 0)
	}
}

func (s *story) carryOut(effect Effect) {
	switch e := effect.(type) {
	case SetTimer:
		s.timer = e.At
	case ReportProxy:
		s.state = e.State
	case AcquireSlot:
		s.slots++
	case ReleaseSlot:
		s.slots--
	case Start, Reload:
		require.Equal(s.t, 1, s.slots, "a load needs a slot")
	case Measure:
		s.usage.CPU = time.Duration(s.busy * float64(s.now.Sub(epoch)))
	default:
	}
	if event, took := s.answer(reflect.TypeOf(effect).Name(), effect); event != nil {
		s.schedule(event, took)
	}
}

func (s *story) schedule(event Event, after time.Duration) {
	s.coming = append(s.coming, arrival{s.now.Add(after), event})
	slices.SortStableFunc(s.coming, func(a, b arrival) int { return a.at.Compare(b.at) })
}

func routine(effect Effect) bool {
	switch e := effect.(type) {
	case Forward:
		return !e.EndStranded
	case SetTimer, Hold, ListWorkers, ReadWorker, PollWorker, PollLoad, Tune, ProbeReachability, MeasureLatency, ProbeMember, OpenSockets, Announce, Enter,
		AcquireSlot, ReleaseSlot, SyncFiles, VerifyFiles, Wire, SaveMembers, Measure:
		return true
	default:
		return false
	}
}

// emitted returns the effects of one kind since the last sentence.
func emitted[E Effect](s *story) (found []E) {
	for _, effect := range s.effects {
		if e, ok := effect.(E); ok {
			found = append(found, e)
		}
	}
	return found
}

// describe leaves out whatever is zero, and names large values by their revision.
func describe(v reflect.Value) string {
	switch value := v.Interface().(type) {
	case time.Time:
		return value.Sub(epoch).String()
	case error:
		return fmt.Sprintf("%q", value)
	case messages.Revision:
		return value.Digest
	case messages.Proxy:
		return value.Revision.Digest
	case haproxy.Plan:
		return value.Proxy.Revision.Digest
	case messages.SecretID:
		return fmt.Sprintf("%.6s", string(value))
	case messages.Secrets:
		return fmt.Sprint(len(value))
	case fmt.Stringer:
		return value.String()
	}
	var parts []string
	switch v.Kind() {
	case reflect.Interface, reflect.Pointer:
		return describe(v.Elem())
	case reflect.String:
		return fmt.Sprintf("%q", v)
	case reflect.Slice:
		for _, item := range v.Seq2() {
			parts = append(parts, describe(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case reflect.Struct:
		for field, value := range v.Fields() {
			switch {
			case !field.IsExported() || value.IsZero() || slices.Contains(unsaid, field.Name):
			case field.Type.Kind() == reflect.Bool:
				parts = append(parts, field.Name)
			case v.NumField() == 1 || field.Name == "Result":
				parts = append(parts, describe(value))
			default:
				parts = append(parts, field.Name+": "+describe(value))
			}
		}
		return v.Type().Name() + "{" + strings.Join(parts, ", ") + "}"
	}
	return fmt.Sprint(v)
}

// unsaid has the fields that say little, or that would tie the transcripts to the text of HAProxy's configuration.
var unsaid = []string{"Files", "Ledger", "Stats", "Info", "Running", "ID", "ProxyID", "PortID", "ProberID", "Replies", "Digest", "Keep", "Record", "Commands", "Rules", "Reading"}
