package stored

import (
	"strings"

	"ovnlb/ovn/lb/intent"
)

// KeyUnconfirmed is kept by rendering as it is found.
const KeyUnconfirmed = "ovnlb:unconfirmed"

// Unconfirmed returns the marks of all rows.
func (s State) Unconfirmed() (marks intent.Unconfirmed) {
	for _, row := range s.Rows {
		for _, pair := range SplitList(row.ExternalIDs[KeyUnconfirmed]) {
			if marks == nil {
				marks = intent.Unconfirmed{}
			}
			id, doubt, _ := strings.Cut(pair, "=")
			marks[id] = intent.Doubt(doubt)
		}
	}
	return marks
}

// FormatUnconfirmed is empty if there are no marks.
func FormatUnconfirmed(marks intent.Unconfirmed) string { return formatPairs(marks) }
