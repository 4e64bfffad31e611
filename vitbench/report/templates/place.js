// When charts and tables change their height, whatever the reader is looking at stays where it is.
const BLOCKS = "figure, .scroll:has(table), body > ul, details";
let held = { scrolled: null };

function mostInView() {
  const seen = (block) => {
    const { top, bottom } = block.getBoundingClientRect();
    return Math.min(bottom, innerHeight) - Math.max(top, 0);
  };
  const blocks = [...document.querySelectorAll(BLOCKS)].filter((block) => seen(block) > 0);
  return blocks.sort((first, second) => seen(second) - seen(first))[0];
}

function keepingPlace(alter) {
  if (scrollY !== held.scrolled) {
    const block = scrollY ? mostInView() : null;
    held = { block, top: block?.getBoundingClientRect().top };
  }
  const { block } = held;
  const height = block?.offsetHeight;
  alter();
  if (block?.offsetHeight) {
    // One that began above the window would shrink out of sight.
    if (block.offsetHeight < height) held.top = Math.max(held.top, form?.offsetHeight ?? 0);
    const wanted = scrollY + block.getBoundingClientRect().top - held.top;
    document.documentElement.style.minHeight = `${wanted + innerHeight}px`;
    scrollTo(scrollX, wanted);
  }
  held.scrolled = scrollY;
}
