package workload

import "context"

// wantedSecrets returns the inventory's entries for the bundle's secrets.
func (w *Work) wantedSecrets(stored []secretEntry) []secretEntry {
	var entries []secretEntry
	for _, step := range w.bundle.Steps {
		if s := step.Secret; s != nil {
			old := findSecret(stored, s.Namespace, s.Name)
			entries = append(entries, secretEntry{Namespace: s.Namespace, Name: s.Name, Made: old != nil && old.Made})
		}
	}
	return entries
}

// markSecretsMade is the point after which a missing secret is a loss. No step that could use one starts before it.
func (w *Work) markSecretsMade(ctx context.Context) error {
	return w.update(ctx, func(s *state) {
		for _, wanted := range w.wantedSecrets(nil) {
			if entry := findSecret(s.Secrets, wanted.Namespace, wanted.Name); entry != nil {
				entry.Made = true
			}
		}
	})
}
