package model

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// This file says which of a container's folders outlast it, and refuses a spec that would lose data unnoticed.

// DefaultVolumePath is where a member's container has its volume if neither its spec nor its image names a place.
const DefaultVolumePath = "/belay-volume"

// ImageSettings is the part of an image's configuration that decides where it keeps its data.
type ImageSettings struct {
	// Volumes has each VOLUME as its Dockerfile spells it.
	Volumes              map[string]struct{}
	Entrypoint, Cmd, Env []string
}

// volumes returns the image's VOLUMEs as clean paths, sorted.
func (i ImageSettings) volumes() []string {
	var paths []string
	for declared := range i.Volumes {
		paths = append(paths, path.Join("/", declared))
	}
	return sortedSet(paths)
}

// within reports whether a path is a folder, or is below it.
func within(path, folder string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(folder, "/")+"/")
}

// dataFolders are the image's VOLUMEs that are not listed under scratch.
func (s *Spec) dataFolders(image ImageSettings) []string {
	return slices.DeleteFunc(image.volumes(), func(volume string) bool {
		return slices.ContainsFunc(s.GetImage().GetScratch(), func(scratch string) bool {
			return within(volume, scratch)
		})
	})
}

// VolumePath is where a member's container has its volume. An image that declares a VOLUME means its data to be there.
func (s *Spec) VolumePath(image ImageSettings) (string, error) {
	switch folders := s.dataFolders(image); {
	case s.GetStateful().GetVolume() != "":
		return s.Stateful.Volume, nil
	case len(folders) == 0:
		return DefaultVolumePath, nil
	case len(folders) == 1:
		return folders[0], nil
	default:
		return "", fmt.Errorf("its image declares the VOLUMEs %s, and a member has one volume; "+
			"set `volume` to the one that has its data, or to a folder above them, and list any other under `scratch`",
			listPaths(folders...))
	}
}

// ScratchFolders are those that a container gets fresh. An entry of scratch stands for the VOLUMEs within it, or
// with none for itself. volume is a member's VolumePath, and keeps what it holds unless an entry lies inside it.
func (s *Spec) ScratchFolders(image ImageSettings, volume string) []string {
	var folders []string
	for _, scratch := range s.GetImage().GetScratch() {
		covered := slices.DeleteFunc(image.volumes(), func(declared string) bool { return !within(declared, scratch) })
		if len(covered) == 0 {
			covered = []string{scratch}
		}
		for _, folder := range covered {
			kept := volume != "" && within(folder, volume) && within(volume, scratch)
			if folder != "/" && !kept {
				folders = append(folders, folder)
			}
		}
	}
	return sortedSet(folders)
}

// CheckVolumes refuses a spec whose instances would write data to a folder that is deleted with them.
func (s *Spec) CheckVolumes(image ImageSettings) error {
	lost := s.dataFolders(image)
	if s.Stateful == nil {
		if len(lost) == 0 {
			return nil
		}
		return fmt.Errorf("its image declares %s as a VOLUME, "+
			"and an App loses what is written there whenever an instance or a task ends; "+
			"write `kind: StatefulApp` to keep it, or `scratch: [%[1]s]` if it may be lost", listPaths(lost...))
	}
	volume, err := s.VolumePath(image)
	if err != nil {
		return err
	}
	if s.Stateful.Volume == "" && len(lost) == 0 && !s.UsesVolume(image) {
		return errors.New("its image declares no VOLUME to keep and nothing uses $BELAY_VOLUME, " +
			"so its volume would stay empty and each restart would lose its data; " +
			"set `volume` to the folder where it writes, or give it ${BELAY_VOLUME} in `command` or `env`")
	}
	if slices.Contains(s.Image.GetScratch(), volume) {
		return fmt.Errorf("%s is both its volume and under `scratch`; remove it from `scratch`", listPaths(volume))
	}
	lost = slices.DeleteFunc(lost, func(folder string) bool { return within(folder, volume) })
	if len(lost) > 0 {
		return fmt.Errorf("its image declares %s as a VOLUME, which is not inside its volume %s, "+
			"so each restart would lose what is written there; "+
			"set `volume` to that folder or one above it, or add `scratch: [%[1]s]` if it may be lost",
			listPaths(lost...), listPaths(volume))
	}
	return nil
}

// FollowsImage reports whether only its image decides where a member looks for its data.
func (s *Spec) FollowsImage(image ImageSettings) bool {
	return s.Stateful != nil && s.Stateful.Volume == "" && !s.UsesVolume(image)
}

// CheckVolumeStays refuses a spec that follows its image to another place than the one where its members had their
// data.
func (s *Spec) CheckVolumeStays(image ImageSettings, was string) error {
	now, err := s.VolumePath(image)
	if err != nil || now == was || was == DefaultVolumePath {
		return err
	}
	return fmt.Errorf("its members' data was written at %s, and its image would have their volumes at %s, "+
		"where it may start afresh; "+
		"read the image's notes on upgrading, and set `volume` to the place that they call for",
		listPaths(was), listPaths(now))
}

var volumeMention = regexp.MustCompile(`\bBELAY_VOLUME\b|` + DefaultVolumePath + `\b`)

// UsesVolume reports whether a member's own process is told where its volume is.
func (s *Spec) UsesVolume(image ImageSettings) bool {
	texts := slices.Concat(image.Env, []string{s.Dir})
	if s.Image.GetEntrypoint() == nil {
		texts = append(texts, image.Entrypoint...)
		if s.Command == nil {
			texts = append(texts, image.Cmd...)
		}
	}
	for _, command := range []*Command{s.Command, s.Image.GetEntrypoint()} {
		texts = slices.Concat(texts, command.GetArgs(), []string{command.GetShell()})
	}
	for _, file := range s.Files {
		texts = append(texts, file.GetContent())
	}
	for _, value := range s.Env {
		// No shell reads it, so without its braces the name stays mere text.
		if strings.Contains(Expand(value, map[string]string{"BELAY_VOLUME": DefaultVolumePath}), DefaultVolumePath) {
			return true
		}
	}
	return slices.ContainsFunc(texts, volumeMention.MatchString)
}

var plainPath = regexp.MustCompile(`^[A-Za-z0-9/._-]{1,200}$`)

// listPaths writes the first few paths as the items of a list in a manifest.
func listPaths(paths ...string) string {
	const most = 8
	var words []string
	for _, path := range paths[:min(len(paths), most)] {
		if !plainPath.MatchString(path) {
			path = Quote(path)
		}
		words = append(words, path)
	}
	if len(paths) > most {
		words = append(words, "...")
	}
	return strings.Join(words, ", ")
}
