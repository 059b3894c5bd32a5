// Keys whose shape is known only at run time. See compiler/job/dynamic_keys.py.
#pragma once
#include "map/table.h"
#include "runtime/writer.h"

namespace gpmr {

// One field of a key, which at run time is a word, a string or absent.
struct Mixed {
  enum Form { ABSENT, WORD, TEXT } form;
  u64 word;  // or the string's address
  int size;

  FN Text text() const { return {(const u8*)word, size, false}; }
};

FN Mixed mixed(u64 word) { return {Mixed::WORD, word, 0}; }
FN Mixed mixed(Text text) { return {Mixed::TEXT, (u64)text.data, text.size}; }

template <class Visit>
FN void visit_words(Mixed field, Visit& visit) {
  if (field.form == Mixed::WORD) visit(field.word);
  if (field.form == Mixed::TEXT) visit_words(field.text(), visit);
}

// Returns the slot that a key of only the present fields would have.
template <class Slot, class... More>
FN Slot* find_slot(const Table& table, u64 shape, Mixed first, More... more) {
  int present = (first.form != Mixed::ABSENT) + (0 + ... + (more.form != Mixed::ABSENT));
  if (present > 1) return find_in_arena<Slot>(table, shape, first, more...);
  ((first = more.form == Mixed::ABSENT ? first : more), ...);
  if (first.form == Mixed::TEXT) return find_slot<Slot>(table, shape, first.text());
  return find_slot<Slot>(table, shape, first.word);
}

// Copies a key from its slot to a row. `kinds` has a letter for each field: a word, a str or bytes.
FN void copy_key(SlotKey key, const u8* kinds, Writer& out) {
  for (int i = 0; kinds[i]; ++i)
    out.put(i, kinds[i] == 'w' ? key.word() : out.text(key.text(kinds[i] == 'b')));
}

}  // namespace gpmr
