// Choosing a snapshot selects the size that it was saved with, unless the person has chosen a size.
"use strict";

let hasChosenSize = false;

on("click", "input[name=size]", () => (hasChosenSize = true));

on("input", "select[name=snapshot]", (select) => {
  const { size } = select.selectedOptions[0].dataset;
  const card = [...select.form.querySelectorAll("input[name=size]")].find((each) => each.value === size);
  if (card && !hasChosenSize) Object.assign(card, { checked: true, disabled: false });
});
