// The page's one modal dialog. The browser keeps the focus in it, and gives that back when it closes.
import { patch } from './dom.js';

const dialog = document.querySelector('dialog');

// openDialog returns a function that draws it anew, for as long as no other has taken its place.
export function openDialog(content) {
  patch(dialog, null);
  patch(dialog, content);
  dialog.showModal();
  const own = dialog.firstChild;
  return (next) => {
    if (dialog.firstChild === own) patch(dialog, next);
  };
}

export function closeDialog() {
  dialog.close();
  patch(dialog, null);
}
