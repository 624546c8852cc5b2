package protocol

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"ovnlb/messages"
)

var update = flag.Bool("update", false, "rewrite the transcripts in testdata")

var (
	epoch    = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	defaults = Config{LoadBalancerID: "lb", PendingGrace: 2 * time.Minute, SettleTime: 4 * time.Second, SweepInterval: 30 * time.Second}

	self     = messages.Object{Kind: messages.KindLoadBalancer, ID: "lb"}
	member   = messages.Object{Kind: messages.KindMember, ID: "m"}
	released = messages.Statuses{self: {Provisioning: messages.Active}}
)

// story drives one machine, and writes down its events and effects. It grants each slot at once,
// unless that is among the full ones.
type story struct {
	t     *testing.T
	m     *Machine
	now   time.Time
	text  strings.Builder
	tasks map[string]Task
	last  []Effect
	full  []Slot
	count uint64
}

func newStory(t *testing.T) *story {
	return &story{t: t, m: New(defaults), now: epoch, tasks: map[string]Task{}}
}

// transcribe compares the story with the file in testdata that has the test's name.
func transcribe(t *testing.T) *story {
	s := newStory(t)
	t.Cleanup(func() {
		file := filepath.Join("testdata", strings.TrimPrefix(t.Name(), "Test")+".txt")
		if *update {
			require.NoError(t, os.WriteFile(file, []byte(s.text.String()), 0o644))
		}
		want, err := os.ReadFile(file)
		require.NoError(t, err)
		require.Equal(t, string(want), s.text.String(), "if the change is meant, run go test -update")
	})
	return s
}

func (s *story) say(sentence string) { fmt.Fprintf(&s.text, "\n# %s\n", sentence) }

func (s *story) send(event Event) {
	s.last = nil
	s.step(event)
}

func (s *story) step(event Event) {
	effects := s.m.Step(s.now, event)
	s.last = append(s.last, effects...)
	fmt.Fprintf(&s.text, "%9s  %s\n", s.now.Sub(epoch), describe(reflect.ValueOf(event)))
	for _, effect := range effects {
		v := reflect.ValueOf(effect)
		fmt.Fprintf(&s.text, "%13s %s\n", "->", describe(v))
		if task := v.FieldByName("Task"); task.IsValid() {
			s.tasks[v.Type().Name()] = task.Interface().(Task)
		}
	}
	for _, effect := range effects {
		if acquire, ok := effect.(Acquire); ok && !slices.Contains(s.full, acquire.Slot) {
			s.step(Granted(acquire))
		}
	}
}

// finish ends the task that the last step has started, or the latest of that kind.
func finish[E Effect](s *story, result Result) {
	s.t.Helper()
	name := reflect.TypeFor[E]().Name()
	task, started := s.tasks[name]
	require.True(s.t, started, "no %s has been asked for:\n%s", name, s.text.String())
	delete(s.tasks, name)
	s.send(Finished{task, result})
}

// emitted returns what the last event has led to, of one kind.
func emitted[E Effect](s *story) (found []E) {
	for _, effect := range s.last {
		if e, ok := effect.(E); ok {
			found = append(found, e)
		}
	}
	return found
}

// wait lets time pass, and fires the timer whenever it is due.
func (s *story) wait(d time.Duration) {
	end := s.now.Add(d)
	for s.last = nil; !s.m.timer.IsZero() && !s.m.timer.After(end); {
		s.now = s.m.timer
		s.step(Tick{})
	}
	s.now = end
}

// tick waits until the timer leads to something other than another timer.
func (s *story) tick() {
	s.t.Helper()
	for s.last = nil; len(s.last) == len(emitted[SetTimer](s)); {
		require.False(s.t, s.m.timer.IsZero(), "no timer is set:\n%s", s.text.String())
		s.wait(s.m.timer.Sub(s.now))
	}
}

func (s *story) request(verb messages.Verb, kind messages.Kind) Request {
	s.count++
	return Request{Sequence: s.count, Accepted: s.now, Verb: verb, Kind: kind, Removes: verb == messages.Delete}
}

func (s *story) accept(verb messages.Verb, kind messages.Kind) {
	s.send(Accepting{})
	s.send(Accepted{s.request(verb, kind)})
}

func (s *story) showStatus() {
	fmt.Fprintf(&s.text, "%13s %s\n", "is", describe(reflect.ValueOf(s.m.Status())))
}

// compareUpToRepair answers a comparison that has just begun, and has no request of its own.
func (s *story) compareUpToRepair(reading Reading, plan Planned) {
	s.t.Helper()
	plan.Changes = true
	finish[Read](s, reading)
	finish[Plan](s, plan)
	finish[Barrier](s, Done{})
	finish[Read](s, reading)
	finish[Plan](s, plan)
}

// readTwice answers the readings on both sides of the barrier, as for an unresolved request.
func (s *story) readTwice(reading Reading) {
	s.t.Helper()
	finish[Read](s, reading)
	finish[Barrier](s, Done{})
	finish[Read](s, reading)
}

// pending is a reading of an operation that Octavia is waiting for.
func pending(since time.Time, matches ...messages.Match) Reading {
	return Reading{Rows{Exist: true}, OctaviaView{Pending: "update", Locked: true, ChangedAt: since, Matches: matches}}
}

var quiet = Reading{Rows: Rows{Exist: true}}

// describe leaves out whatever is zero.
func describe(v reflect.Value) string {
	var parts []string
	switch value := v.Interface().(type) {
	case time.Time:
		return value.Sub(epoch).String()
	case messages.Statuses:
		for object, status := range value {
			parts = append(parts, strings.TrimSpace(fmt.Sprint(object.ID, " ", status.Provisioning, status.Operating)))
		}
		slices.Sort(parts)
		return "[" + strings.Join(parts, ", ") + "]"
	}
	switch v.Kind() {
	case reflect.Interface:
		return describe(v.Elem())
	case reflect.String:
		return fmt.Sprintf("%q", v)
	case reflect.Struct:
		for field, value := range v.Fields() {
			switch {
			case value.IsZero() && field.Name != "Result":
			case field.Type.Kind() == reflect.Bool:
				parts = append(parts, field.Name)
			case field.Anonymous || field.Name == "Result" || field.Name == "Slot" || field.Name == "Outcome":
				parts = append(parts, describe(value))
			default:
				parts = append(parts, field.Name+": "+describe(value))
			}
		}
		return v.Type().Name() + "{" + strings.Join(parts, ", ") + "}"
	}
	return fmt.Sprint(v)
}
