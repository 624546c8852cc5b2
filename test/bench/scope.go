package main

import (
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
)

// scope stands in for a testing.T. It owns servers and files, and any failure ends the program.
type scope struct {
	parent *scope

	mu       sync.Mutex
	cleanups []func()
	failing  sync.Once
}

// child returns a scope that can be closed before this one.
func (s *scope) child() *scope {
	c := &scope{parent: s}
	s.Cleanup(c.close)
	return c
}

func (s *scope) Cleanup(cleanup func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, cleanup)
}

// Errorf is fatal, since a figure taken beside a failure means nothing. Only the first failure is
// shown: stopping the servers causes more.
func (s *scope) Errorf(format string, arguments ...any) {
	if s.parent != nil {
		s.parent.Errorf(format, arguments...)
		return
	}
	s.failing.Do(func() {
		fmt.Fprintf(os.Stderr, format+"\n", arguments...)
		s.close()
		os.Exit(1)
	})
}

func (s *scope) FailNow() { s.Errorf("failed") }

func (s *scope) close() {
	s.mu.Lock()
	cleanups := s.cleanups
	s.cleanups = nil
	s.mu.Unlock()
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
}

func (s *scope) closeOnInterrupt() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() { s.Errorf("stopped: %v", <-signals) }()
}
