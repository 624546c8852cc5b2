package main

// turns holds the runs of the daemon, and those of the baseline if there is one.
type turns[Run any] struct{ ours, baseline []Run }

// takeTurns measures each program in turn on one site, so that both meet the same machine. The
// measurement starts the program itself. Ours goes last, and so is left running.
func takeTurns[Run any](b *bench, s *site, measure func() Run) (t turns[Run]) {
	for range b.repeats {
		if b.baseline != "" {
			s.program = b.baseline
			t.baseline = append(t.baseline, measure())
		}
		s.program = b.daemon
		t.ours = append(t.ours, measure())
	}
	return t
}

// beside is a row that compares one figure with the baseline's, or no row without a baseline.
func (t turns[Run]) beside(measure, format string, figure func(Run) float64) []row {
	if len(t.baseline) == 0 {
		return nil
	}
	return []row{ratio("  "+measure, "ovnlb "+format+", baseline "+format, median(t.ours, figure), median(t.baseline, figure))}
}
