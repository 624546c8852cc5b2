package haproxy

import (
	"errors"
	"fmt"
	"strings"

	"ovnlb/messages"
)

// Refusals has the reasons for which HAProxy has refused objects. HAProxy names one object in each run, so without
// them every change would take one more run for each object that is still refused.
//
// A key is a digest of the program and of the object's lines. Those name secrets by their digests, so a refusal no
// longer applies once the object, one of its secrets or HAProxy has changed.
type Refusals map[string]string

func refusalKey(program string, object messages.Object, lines []string) string {
	return digest(fmt.Sprintln(program, object.Kind, object.ID) + strings.Join(lines, ""))
}

// linesByOwner also returns the owners, in the order in which HAProxy would come to them.
func (c Config) linesByOwner() (owners []messages.Object, lines map[messages.Object][]string) {
	lines = map[messages.Object][]string{}
	number := 0
	for line := range strings.Lines(c.Text) {
		owner := c.owners[number]
		if number++; lines[owner] == nil {
			owners = append(owners, owner)
		}
		lines[owner] = append(lines[owner], line)
	}
	return owners, lines
}

// check asks HAProxy only about a configuration in which no object is known to be refused.
func (s *planner) check(config Config, env Environment) error {
	owners, lines := config.linesByOwner()
	for _, owner := range owners {
		key := refusalKey(env.Program, owner, lines[owner])
		if reason, known := s.previous.Refusals[key]; known {
			s.remember(key, reason)
			return &Fault{messages.Rejection{Object: owner, Reason: reason}}
		}
	}
	err := env.Check(config)
	if refusal, refused := errors.AsType[Refusal](err); refused {
		err = config.blame(refusal)
	}
	// A lack of memory says nothing about the object at which HAProxy ran out of it.
	if fault, blamed := errors.AsType[*Fault](err); blamed && !strings.Contains(strings.ToLower(fault.Reason), "memory") {
		s.remember(refusalKey(env.Program, fault.Object, lines[fault.Object]), fault.Reason)
	}
	return err
}

func (s *planner) remember(key, reason string) {
	if s.Refusals == nil {
		s.Refusals = Refusals{}
	}
	s.Refusals[key] = reason
}
