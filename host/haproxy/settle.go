package haproxy

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ovnlb/messages"
)

// Plan is what a proxy serves: a specification in which each rejected object has its previous form, or is left out.
type Plan struct {
	Proxy    messages.Proxy       `json:"proxy"`
	Rejected []messages.Rejection `json:"rejected,omitempty"`
}

// Refusal is what `haproxy -c` printed about a configuration that it does not take.
type Refusal string

func (r Refusal) Error() string { return "HAProxy refuses the configuration: " + Alert(string(r)) }

// Judge is what Settle needs to know from outside.
type Judge struct {
	Limits Limits
	// Has reports whether a secret's file is there.
	Has func(messages.SecretID) bool
	// Check returns a Refusal if HAProxy does not take the configuration.
	Check func(Config) error
}

// Settle finds out how much of a specification can be served. The previous one is the last plan's.
// It fails only if no single object is to blame, and the last plan should then stay.
func Settle(wanted, previous messages.Proxy, judge Judge) (Plan, error) {
	s := settlement{Plan: Plan{Proxy: editable(wanted)}, previous: editable(previous)}
	for {
		err := s.try(judge)
		if err == nil {
			s.rejectHeldBack(wanted)
			return s.Plan, nil
		}
		fault, blamed := errors.AsType[*Fault](err)
		if !blamed || !s.fallBack(fault.Object) {
			return Plan{}, err
		}
		s.reject(fault.Rejection)
	}
}

// Secrets lists, with their users, the secrets that a specification needs in order to be served.
func Secrets(proxy messages.Proxy, visit func(messages.SecretID, messages.Object)) {
	for _, listener := range proxy.Listeners {
		for _, id := range listener.Settings.SecretIDs() {
			visit(id, messages.Object{Kind: messages.KindListener, ID: listener.ID})
		}
	}
	for _, pool := range proxy.Pools {
		for _, id := range pool.Settings.SecretIDs() {
			visit(id, messages.Object{Kind: messages.KindPool, ID: pool.ID})
		}
	}
}

type settlement struct {
	Plan
	previous messages.Proxy
}

func (s *settlement) try(judge Judge) (err error) {
	Secrets(s.Proxy, func(id messages.SecretID, user messages.Object) {
		if err == nil && !judge.Has(id) {
			err = &Fault{messages.Rejection{Object: user, Reason: "the agent lacks a secret of it", AwaitsSecret: true}}
		}
	})
	if err != nil {
		return err
	}
	config, err := Render(s.Proxy, judge.Limits)
	if err != nil {
		return err
	}
	err = judge.Check(config)
	if refusal, refused := errors.AsType[Refusal](err); refused {
		return config.blame(refusal)
	}
	return err
}

// reject keeps an object's first reason, which is about the form that the user asked for.
func (s *settlement) reject(rejection messages.Rejection) {
	if !slices.ContainsFunc(s.Rejected, func(r messages.Rejection) bool { return r.Object == rejection.Object }) {
		s.Rejected = append(s.Rejected, rejection)
	}
}

// rejectHeldBack names the policies and rules that are sound, but could not change because of a faulty one.
func (s *settlement) rejectHeldBack(wanted messages.Proxy) {
	held := func(kind messages.Kind, id string) {
		reason := "its policy stays as it was, because a part of that was rejected"
		s.reject(messages.Rejection{Object: messages.Object{Kind: kind, ID: id}, Reason: reason})
	}
	for _, listener := range wanted.Listeners {
		serving := find(s.Proxy.Listeners, listener.ID, listenerID)
		if serving == nil {
			continue
		}
		for _, policy := range listener.Policies {
			served, bare := orZero(serving.Policies, policy.ID, policyID), policy
			for _, rule := range policy.Rules {
				if !slices.Contains(served.Rules, rule) {
					held(messages.KindRule, rule.ID)
				}
			}
			if bare.Rules = served.Rules; !reflect.DeepEqual(bare, served) {
				held(messages.KindPolicy, policy.ID)
			}
		}
	}
}

var (
	location = regexp.MustCompile(`\[[\w.]*` + regexp.QuoteMeta(ConfigFile) + `:(\d+)\]`)
	preamble = regexp.MustCompile(`^\[ALERT\]\s*\(\d+\) : (config : )?(parsing )?`)
)

// blame finds the object on whose line HAProxy first stumbled. Later alerts may only follow from that one.
func (c Config) blame(refusal Refusal) error {
	for line := range strings.Lines(string(refusal)) {
		found := location.FindStringSubmatch(line)
		if found == nil || !preamble.MatchString(line) {
			continue
		}
		number, _ := strconv.Atoi(found[1])
		if number >= 1 && number <= len(c.owners) && c.owners[number-1].ID != "" {
			return &Fault{messages.Rejection{Object: c.owners[number-1], Reason: "HAProxy refuses it: " + Alert(line)}}
		}
		break
	}
	return refusal
}

// Alert returns the first complaint in HAProxy's output as one short line. HAProxy names the file
// of a secret that it cannot use, but never quotes it.
func Alert(output string) string {
	chosen := output
	for line := range strings.Lines(output) {
		if preamble.MatchString(line) {
			chosen = preamble.ReplaceAllString(line, "")
			break
		}
	}
	printable := strings.Map(func(c rune) rune {
		if !strconv.IsPrint(c) {
			return ' '
		}
		return c
	}, chosen)
	return fmt.Sprintf("%.400s", strings.TrimSpace(printable))
}
