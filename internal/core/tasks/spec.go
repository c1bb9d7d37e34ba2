package tasks

import (
	"cmp"
	"maps"

	"github.com/belay-run/belay/internal/core/model"
)

// Within returns the spec of a task that runs in an app's surroundings. What its own sets comes on top.
func Within(app, own *model.Spec) *model.Spec {
	env := map[string]string{}
	maps.Copy(env, app.Env)
	maps.Copy(env, own.Env)
	source := app.Source
	if own.Dir != "" {
		source = nil // The cell would unpack it there.
	}
	spec := model.WithDefaults(&model.Spec{
		Command:     own.Command,
		Dir:         cmp.Or(own.Dir, app.Dir),
		User:        app.User,
		Env:         env,
		Files:       app.Files,
		Memory:      cmp.Or(own.Memory, app.Memory),
		Tags:        app.Tags,
		StopTimeout: app.StopTimeout,
		StopSignal:  app.StopSignal,
		Image:       app.TaskImage(),
		Source:      source,
		MemoryLimit: app.MemoryLimit,
	})
	spec.Defaults = app.Defaults // It runs as the user that the app's instances run as.
	return spec
}
