package messages

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Features are the opt-in extensions.
type Features struct {
	AllowedCIDRs  bool
	Weights       bool
	BackupMembers bool
	Failover      bool
	RoundRobin    bool
}

func (f *Features) switches() map[string]*bool {
	return map[string]*bool{
		"allowed_cidrs":  &f.AllowedCIDRs,
		"weights":        &f.Weights,
		"backup_members": &f.BackupMembers,
		"failover":       &f.Failover,
		"round_robin":    &f.RoundRobin,
	}
}

// ByName says for each known feature whether it is on.
func (f Features) ByName() map[string]bool {
	byName := map[string]bool{}
	for name, on := range f.switches() {
		byName[name] = *on
	}
	return byName
}

// ParseFeatures reads the names listed in [ovnlb] features.
func ParseFeatures(names []string) (Features, error) {
	var features Features
	switches := features.switches()
	for _, name := range names {
		on, known := switches[strings.ToLower(name)]
		if !known {
			return Features{}, fmt.Errorf("unknown feature %q: the known ones are %s",
				name, strings.Join(slices.Sorted(maps.Keys(switches)), ", "))
		}
		*on = true
	}
	return features, nil
}
