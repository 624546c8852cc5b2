package haproxy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ovnlb/messages"
)

// Plan is what a proxy serves: a specification in which each rejected object has an earlier form, or is closed.
type Plan struct {
	Proxy    messages.Proxy       `json:"proxy"`
	Rejected []messages.Rejection `json:"rejected,omitempty"`
	// Closed lists the refused policies that have no earlier form, and so reject all that they might match.
	Closed []string `json:"closed,omitempty"`
	// Refusals has those that this plan has met. The next plan does not ask HAProxy about them again.
	Refusals Refusals `json:"refusals,omitempty"`
}

// Rejects reports whether the plan has a rejection of that object.
func (p Plan) Rejects(object messages.Object) bool {
	return slices.ContainsFunc(p.Rejected, func(r messages.Rejection) bool { return r.Object == object })
}

// Refusal is what `haproxy -c` printed about a configuration that it does not take.
type Refusal string

func (r Refusal) Error() string { return "HAProxy refuses the configuration: " + Alert(string(r)) }

// Environment is what MakePlan needs to know from outside.
type Environment struct {
	Limits Limits
	// Has reports whether a secret's file is there.
	Has func(messages.SecretID) bool
	// ExpectsSecrets means that the missing secrets were asked for only just now.
	ExpectsSecrets bool
	// Program identifies the HAProxy that Check runs. What one has refused, another may take.
	Program string
	// Check returns a Refusal if HAProxy does not take the configuration.
	Check func(Config) error
}

// MakePlan finds out how much of a specification can be served.
// It fails only if no single object is to blame, and the previous plan should then stay.
func MakePlan(wanted messages.Proxy, previous Plan, env Environment) (Plan, error) {
	s := planner{Plan: Plan{Proxy: editable(wanted)}, previous: previous, remembered: wanted.StandIns}
	for {
		err := s.try(env)
		if err == nil {
			s.describeStandIns(wanted)
			return s.Plan, nil
		}
		fault, blamed := errors.AsType[*Fault](err)
		if blamed && fault.Object == logFormat && s.useDefaultLogFormat() {
			s.reject(messages.Rejection{Object: logFormat, Reason: "the default format is used instead: " + fault.Reason})
			continue
		}
		if !blamed || !s.fallBack(fault.Rejection, env) {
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

type planner struct {
	Plan
	previous Plan
	// remembered has the forms that the daemon keeps of refused policies.
	remembered []messages.Policy
}

func (s *planner) try(env Environment) (err error) {
	Secrets(s.Proxy, func(id messages.SecretID, user messages.Object) {
		if err == nil && !env.Has(id) {
			err = &Fault{messages.Rejection{Object: user, Reason: "the agent lacks a secret of it", AwaitsSecret: true}}
		}
	})
	if err != nil {
		return err
	}
	config, err := Render(s.Proxy, env.Limits)
	if err != nil || !s.Proxy.NeedsHAProxy() {
		return err
	}
	return s.check(config, env)
}

// reject keeps an object's first reason, which is about the form that the user asked for.
func (s *planner) reject(rejection messages.Rejection) {
	if !s.Rejects(rejection.Object) {
		s.Rejected = append(s.Rejected, rejection)
	}
}

var (
	location = regexp.MustCompile(`\[[\w.]*` + regexp.QuoteMeta(ConfigFile) + `:(\d+)\](: failed to parse log-format)?`)
	preamble = regexp.MustCompile(`^\[ALERT\]\s*\(\d+\) : (config : )?(parsing )?`)
)

// blame finds the object on whose line HAProxy first stumbled. Later alerts may only follow from that one.
func (c Config) blame(refusal Refusal) error {
	for line := range strings.Lines(string(refusal)) {
		found := location.FindStringSubmatch(line)
		if found == nil || !preamble.MatchString(line) {
			continue
		}
		var owner messages.Object
		if number, _ := strconv.Atoi(found[1]); found[2] != "" {
			owner = logFormat // HAProxy 2.6 gives the line of a later rule that sets a header.
		} else if number >= 1 && number <= len(c.owners) {
			owner = c.owners[number-1]
		}
		if owner.ID != "" {
			return &Fault{messages.Rejection{Object: owner, Reason: "HAProxy refuses it: " + Alert(line)}}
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
