package placement

import "github.com/belay-run/belay/internal/core/model"

// Request is an instance that needs a cell.
type Request struct {
	App string
	model.Resources
	Ports int
	Tags  []string
	// Stack, if set, must be one of the cell's.
	Stack string
	// Image says that it needs a container, whatever its stack. ContainedLimit says that its memory must be limited
	// if it runs in a container, although it has no limit of its own.
	Image, ContainedLimit bool
	// Unsupported, if set, is why no cell can run it.
	Unsupported string
	// Prefer names a cell that wins if the instance fits there.
	Prefer string
	// Only, if set, names the one cell that it may have.
	Only string
	// Frees is the memory, by cell, of instances that will have exited before this one starts.
	Frees map[string]int64
}

// ForInstance is what an instance of an app's spec asks of a cell.
func ForInstance(app string, spec *model.Spec) Request {
	request := forSpec(spec)
	request.App = app
	request.Ports = 1 + len(spec.ExtraPorts)
	return request
}

// ForTask is what a task asks of a cell.
func ForTask(task *model.Task) Request {
	request := forSpec(task.Spec)
	request.App = "task/" + task.Id // It has no siblings to be spread from.
	return request
}

func forSpec(spec *model.Spec) Request {
	return Request{
		Resources:      spec.Resources(),
		Tags:           spec.GetTags(),
		Stack:          spec.GetStack(),
		Unsupported:    spec.GetObstacle(),
		Image:          spec.GetImage() != nil,
		ContainedLimit: spec.GetProgram() != nil && spec.GetMemory() > 0,
	}
}
