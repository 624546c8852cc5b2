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

// ParseFeatures reads the names listed in [ovnlb] features.
func ParseFeatures(names []string) (Features, error) {
	var features Features
	switches := map[string]*bool{
		"allowed_cidrs":  &features.AllowedCIDRs,
		"weights":        &features.Weights,
		"backup_members": &features.BackupMembers,
		"failover":       &features.Failover,
		"round_robin":    &features.RoundRobin,
	}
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
