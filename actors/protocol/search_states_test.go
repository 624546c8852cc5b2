//go:build !race

package protocol

import (
	"fmt"
	"reflect"
	"time"
	"unsafe"
)

// The search counts time in whole seconds, and keeps every time relative to a fixed present. So two
// machines that differ only in when things happened long ago are one state.

var (
	present      = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	searchConfig = Config{LoadBalancerID: "lb", PendingGrace: 4 * time.Second, SettleTime: time.Second, SweepInterval: time.Second / keptSweeps}
)

// longAgo is the age, in seconds, beyond which the machine treats all times alike.
const longAgo = 5

func ago(seconds int8) time.Time { return present.Add(-time.Duration(seconds) * time.Second) }

// machineID stands for a state of the real machine.
type machineID int32

// machines numbers the states that the search has met, so that a world is a small comparable value.
type machines struct {
	byID  []*Machine
	byKey map[string]machineID
}

func (s *machines) intern(m *Machine) machineID {
	// Task numbers only tell tasks apart, and every retry comes in the next second.
	m.requests.task, m.comparison.run.task = min(m.requests.task, 1), 2*min(m.comparison.run.task, 1)
	m.lastTask, m.outbox.renewal = 3, 3*min(m.outbox.renewal, 1)
	m = aged(m, 0)
	for _, b := range []*retryDelay{&m.requests.retry, &m.outbox.retry, &m.outbox.refused, &m.comparison.retry} {
		if b.delay = 0; !b.until.After(present) {
			b.until = time.Time{}
		}
	}
	// These matter only to an operator, or with fingerprints and assumptions, which the world does not give.
	m.contest, m.comparison.failingSince, m.comparison.postponed, m.outbox.failure = contest{}, time.Time{}, "", ""
	key := fmt.Sprint(*m)
	id, known := s.byKey[key]
	if !known {
		id = machineID(len(s.byID))
		s.byID, s.byKey[key] = append(s.byID, m), id
	}
	return id
}

// aged returns a copy of a machine as it is some seconds later.
func aged(m *Machine, seconds int) *Machine {
	later := *m
	shift(reflect.ValueOf(&later).Elem(), time.Duration(seconds)*time.Second)
	return &later
}

// shift moves every time in a value back, and gives the value slices of its own. The machine never
// changes a map in place, so those stay shared.
func shift(v reflect.Value, by time.Duration) {
	v = reflect.NewAt(v.Type(), unsafe.Pointer(v.UnsafeAddr())).Elem() // which may set unexported fields
	switch {
	case v.Type() == reflect.TypeFor[time.Time]():
		if t := v.Addr().Interface().(*time.Time); !t.IsZero() {
			*t = t.Add(time.Second - 1 - by).Truncate(time.Second)
			if t.Before(ago(longAgo)) {
				*t = ago(longAgo)
			}
		}
	case v.Kind() == reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.Zero(v.Type()), v))
		for i := range v.Len() {
			shift(v.Index(i), by)
		}
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			shift(field, by)
		}
	}
}
