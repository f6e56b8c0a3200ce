//===- ObjectFile.cpp - One object for several targets --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ObjectFile.h"

#include "Backend/Embed.h"
#include "Conversion/Passes.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/Linker/Linker.h"

using namespace mlir;
using namespace mlir::fp4;
using llvm::Error;
using llvm::Expected;

/// Each compiled module has a context of its own, which only bitcode can leave.
static Error linkAcrossContexts(llvm::Module &into, const llvm::Module &part) {
  std::string bitcode;
  llvm::raw_string_ostream stream(bitcode);
  llvm::WriteBitcodeToFile(part, stream);
  auto copy = llvm::parseBitcodeFile({bitcode, "part"}, into.getContext());
  if (!copy)
    return copy.takeError();
  if (llvm::Linker::linkModules(into, std::move(*copy)))
    return llvm::createStringError("the targets could not be linked");
  return Error::success();
}

Expected<ObjectFile> fp4::linkObjectFile(ArrayRef<CompiledModule *> modules,
                                         const Chip &host, StringRef prefix) {
  Expected<Codegen> launcher = Codegen::forLauncher(host);
  if (!launcher)
    return launcher.takeError();
  llvm::LLVMContext context;
  llvm::Module whole("host", context);
  launcher->adopt(whole);

  // The table of chips has the newest last.
  SmallVector<CompiledModule *> sorted(modules);
  llvm::sort(sorted, [](CompiledModule *lhs, CompiledModule *rhs) {
    return std::greater<>()(&lhs->getChip(), &rhs->getChip());
  });
  const std::deque<Signature> &signatures = modules.front()->getSignatures();
  SmallVector<std::string> entries;
  for (const Signature &signature : signatures)
    entries.push_back(getEntrySymbol(signature.get().name));
  SmallVector<const Chip *> chips;
  for (CompiledModule *module : sorted) {
    chips.push_back(&module->getChip());
    Expected<std::unique_ptr<llvm::Module>> part =
        module->buildHostModule(*launcher);
    if (!part)
      return part.takeError();
    for (const std::string &entry : entries)
      (*part)->getFunction(entry)->setName(entry + "." + chips.back()->name);
    if (Error error = linkAcrossContexts(whole, **part))
      return error;
  }
  for (const std::string &entry : entries) {
    auto versions = llvm::map_to_vector(chips, [&](const Chip *chip) {
      return whole.getFunction((entry + "." + chip->name).str());
    });
    defineEntry(prefix + entry, versions, chips);
  }

  // A CPU's kernels are in this module, and need their own back end.
  Expected<Codegen> codegen = chips.front()->isHost()
                                  ? Codegen::forChip(*chips.front())
                                  : std::move(launcher);
  if (!codegen)
    return codegen.takeError();
  Expected<std::string> code =
      codegen->emit(whole, llvm::CodeGenFileType::ObjectFile);
  if (!code)
    return code.takeError();
  auto names = llvm::map_range(
      modules, [](CompiledModule *module) { return module->getChip().name; });
  return ObjectFile{std::move(*code),
                    writeHeader(signatures, llvm::join(names, ", "), prefix)};
}
