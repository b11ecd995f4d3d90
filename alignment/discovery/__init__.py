"""Finding what goes wrong with no judge: notes, failure modes, and the judges made from them."""
