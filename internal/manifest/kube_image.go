package manifest

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/belay-run/belay/internal/artifact/registry"
	"github.com/belay-run/belay/internal/core/model"
)

// This file reads the image of an operator's document, and the Secret that it is pulled with.

const (
	dockerConfigKey = ".dockerconfigjson"
	noImage         = "no image is named"
)

// podImage gathers the fields that bear on an image, which may come in any order.
type podImage struct {
	// override is the container's own, and wins.
	name, override string
	policy         *value
	// lists are those of pull secrets, and secret is the name of one more.
	lists  []value
	secret *value
	// folders are the annotations that name software on the cells.
	folders []value
}

func (d *document) imageName(v value) string {
	name := d.text(v)
	if name == "" {
		return ""
	}
	return d.validImage(v, name)
}

// validImage is empty for a name that it has refused.
func (d *document) validImage(v value, name string) string {
	if err := model.ValidateImageName(name); err != nil {
		d.check(v, err)
		return ""
	}
	return name
}

func (d *document) pullSecrets(image *podImage) func(value) {
	return func(v value) { image.lists = append(image.lists, v) }
}

// onCells reads an annotation that an image would contradict.
func (d *document) onCells(v value, image *podImage) string {
	image.folders = append(image.folders, v)
	return d.installation(v)
}

// chooseImage returns the image and its pull secret. Both are empty for what the cells have installed.
func (d *document) chooseImage(image podImage) (name, secret string) {
	name = cmp.Or(image.override, image.name)
	if name == "" {
		for _, v := range image.lists {
			d.warn(v, noImage)
		}
		if image.policy != nil {
			d.warn(*image.policy, noImage)
		}
		return "", ""
	}
	for _, v := range image.folders {
		d.fail(v, "it names a folder on the cells, which a member that runs from an image cannot see",
			"remove it, or the image")
	}
	if !cmp.Or(image.policy, new(value)).isEmpty() {
		d.pullPolicy(*image.policy)
	}
	var names []value
	if !cmp.Or(image.secret, new(value)).isEmpty() {
		names = append(names, *image.secret)
	}
	for _, list := range image.lists {
		d.each(list, func(v value) {
			d.object(v, "{name: registry}", fields{"name": func(v value) { names = append(names, v) }})
			d.required(v, "name", "name a Secret of the type kubernetes.io/dockerconfigjson")
		})
	}
	return name, d.choosePullSecret(name, names)
}

func (d *document) pullPolicy(v value) {
	switch choice(d, v, map[string]string{"always": "pulled", "ifnotpresent": "", "never": "local"}) {
	case "pulled":
		d.warn(v, "the members keep their image until its name changes, or until `belay apply --pull`")
	case "local":
		d.fail(v, "belay would pull the image from its registry",
			"remove it, and push the image to one that the cells reach")
	}
}

// choosePullSecret takes the first Secret in these files that has a login for the image, or else for its registry,
// or else the first that is not in them, and so may be stored already.
func (d *document) choosePullSecret(image string, names []value) string {
	var own, given, stored []value
	for _, v := range names {
		name := d.secretWith(v, dockerConfigKey)
		at := slices.IndexFunc(d.secrets, func(s *model.GivenSecret) bool { return s.Name == name+"."+dockerConfigKey })
		if at < 0 {
			if name != "" && d.objects[objectName{kindSecret, name}] == nil {
				stored = append(stored, v)
			}
			continue
		}
		logins, err := registry.ParseLogins(d.secrets[at].Value)
		if err != nil {
			d.fail(v, fmt.Sprintf("cannot pull with the Secret %s: %v", model.Quote(name), err),
				"mend its key "+dockerConfigKey)
			continue
		}
		switch access, err := registry.NewAccess(image, logins); {
		case err != nil:
			d.warn(v, "that Secret has no login for the image's registry")
		case access.HasOwnLogin():
			own = append(own, v)
		default:
			given = append(given, v)
		}
	}
	usable := slices.Concat(own, given, stored)
	if len(usable) == 0 {
		return ""
	}
	chosen := d.text(usable[0])
	for _, v := range usable[1:] {
		if d.text(v) != chosen {
			d.warn(v, "the image is pulled with "+model.Quote(chosen)+" alone")
		}
	}
	return chosen + "." + dockerConfigKey
}
