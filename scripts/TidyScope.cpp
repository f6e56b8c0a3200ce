//===- TidyScope.cpp - Keep clang-tidy out of upstream's code -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A plugin for `clang-tidy --load`. The first check that asks for a node's
// parent indexes the whole translation unit, which is nearly all MLIR's headers
// and nine tenths of the run. Nothing is reported there, so this limits the
// traversal to the project's own declarations, as clangd does.
//
//===----------------------------------------------------------------------===//

#include "clang/AST/ASTConsumer.h"
#include "clang/AST/ASTContext.h"
#include "clang/Frontend/FrontendPluginRegistry.h"

using namespace clang;

namespace {
struct ScopeSetter : ASTConsumer {
  void HandleTranslationUnit(ASTContext &context) override {
    std::vector<Decl *> scope;
    // Leaves the precompiled header unread.
    for (Decl *decl : context.getTranslationUnitDecl()->noload_decls())
      if (decl->getLocation().isValid() &&
          !context.getSourceManager().isInSystemHeader(decl->getLocation()))
        scope.push_back(decl);
    context.setTraversalScope(scope);
  }
};

struct ScopeAction : PluginASTAction {
  std::unique_ptr<ASTConsumer> CreateASTConsumer(CompilerInstance &,
                                                 StringRef) override {
    return std::make_unique<ScopeSetter>();
  }
  bool ParseArgs(const CompilerInstance &,
                 const std::vector<std::string> &) override {
    return true;
  }
  ActionType getActionType() override { return AddBeforeMainAction; }
};
} // namespace

// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
static FrontendPluginRegistry::Add<ScopeAction>
    registration("tidy-scope", "Traverse only the project's declarations");
