package views

import (
	"maps"
	"slices"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
)

// Secret shows a secret and the apps that use it, but not its value.
func Secret(secret *model.Secret, apps []string) *apiv1.Secret {
	return &apiv1.Secret{Name: secret.Name, Version: secret.Version, SetAt: secret.SetAt, Apps: apps}
}

// OldSecrets shows, for each secret, the indices that still run with an old value.
func OldSecrets(old map[string][]int32) (views []*apiv1.OldSecret) {
	for _, name := range slices.Sorted(maps.Keys(old)) {
		views = append(views, &apiv1.OldSecret{Name: name, Indices: old[name]})
	}
	return views
}
