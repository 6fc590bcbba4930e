MathJax = {output: {displayAlign: "left", matchFontHeight: false, scale: 1.15}, tex: {processEscapes: false}};
addEventListener("click", async ({target}) => {
  if (!target.dataset.tex) return;
  try {
    await navigator.clipboard.writeText(target.dataset.tex);
    target.textContent = "Copied";
    setTimeout(() => { target.textContent = "Copy LaTeX"; }, 1500);
  } catch {
    prompt("Copy the LaTeX:", target.dataset.tex);
  }
});
